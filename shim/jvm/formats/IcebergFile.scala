package org.apache.spark.sql.execution.stoker

import java.nio.charset.StandardCharsets.UTF_8
import java.util.Base64

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path

import org.apache.spark.sql.execution.stoker.Reflection._

/** A data file, and the `tasks` into which Iceberg has cut it. `path` is the engine's name for it. */
case class IcebergFile(path: String, tasks: Seq[AnyRef]) {
  def task: AnyRef = tasks.head
  def data: AnyRef = task.get[AnyRef]("file")
  def size: Long = data.get[Long]("fileSizeInBytes")
  def deletes: Seq[AnyRef] = task.all("deletes")

  /** With the deletes that apply to it, and its constants, which may differ in each snapshot that adds it. */
  def identity: Any = (
    path,
    deletes.map(file => file.get[String]("location") -> file.get[AnyRef]("contentOffset")).toSet,
    Seq("specId", "partition", "firstRowId", "dataSequenceNumber").map(data.get[AnyRef](_)))

  /** Whether the tasks read each row once. The first may leave out Parquet's magic number. */
  def isWhole: Boolean = {
    val ranges = tasks.map(own => own.get[Long]("start") -> own.get[Long]("length")).sorted
    ranges.head._1 <= IcebergFile.MagicBytes && ranges.map(range => range._1 + range._2) == ranges.tail.map(_._1) :+ size
  }
}

object IcebergFile {
  val MagicBytes = 4

  def location(task: AnyRef): String = task.get[AnyRef]("file").get[String]("location")

  def isByEquality(deletes: AnyRef): Boolean = deletes.get[AnyRef]("content").toString != "POSITION_DELETES"
}

/** The engine's names for the files of a table with this `FileIO`. It opens a file itself only if that would do the same. */
class IcebergPaths(io: AnyRef) {
  import IcebergPaths._

  private def isPlain(root: String) =
    HadoopIO(io.className) && Option(io.get[Configuration]("getConf")).exists(conf => LocalSystems(new Path(root).getFileSystem(conf).className))

  private lazy val withScheme = isPlain("file:/")
  private lazy val bare = isPlain("/")

  def of(location: String): String = {
    val mayBeLocal = location.startsWith("file:/") && withScheme || location.startsWith("/") && bare
    val local = if (mayBeLocal) Some(new Path(location).toUri).filter(_.getAuthority == null) else None
    local.fold(Prefix + Base64.getUrlEncoder.withoutPadding.encodeToString(location.getBytes(UTF_8)))(_.getPath)
  }
}

object IcebergPaths {
  // A location need not be a URI, so it is encoded.
  private val Prefix = "iceberg:/"
  private val HadoopIO = Set("org.apache.iceberg.hadoop.HadoopFileIO", "org.apache.iceberg.io.ResolvingFileIO")
  private val LocalSystems =
    Set("fs.LocalFileSystem", "fs.RawLocalFileSystem", "hive.ql.io.ProxyLocalFileSystem").map("org.apache.hadoop." + _)

  def isServed(path: String): Boolean = path.startsWith(Prefix)

  /** Of a file that is served. */
  def location(path: String): String = new String(Base64.getUrlDecoder.decode(path.stripPrefix(Prefix)), UTF_8)
}
