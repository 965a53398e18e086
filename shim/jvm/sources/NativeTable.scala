package org.apache.spark.sql.execution.stoker

import scala.collection.mutable

import org.apache.spark.sql.execution.{FileSourceScanExec, SparkPlan}
import org.apache.spark.sql.execution.datasources.FileStatusWithMetadata
import org.apache.spark.sql.execution.datasources.v2.BatchScanExec
import org.apache.spark.sql.types.StructField
import org.apache.spark.util.SerializableConfiguration

/** A scan of files that the engine may read itself. Each kind of table has an adapter. */
trait NativeTable {

  /** Equal for two scans that are sure to list the same files with the same constants, and to read them alike. */
  def identity: Any

  /** Whether the JVM serves the files' bytes. */
  def isRemote: Boolean

  /** Must launch no job. */
  def describe(number: Int): TableFacts

  def source(shared: NativeTable.Configurations): Source

  /** The files, as the region begins to run. If the table is `named`, each file's name is its last constant. */
  def listing(region: Region, numbered: Boolean, named: Boolean): Listing

  /** Where the listed files are stored, as far as Spark's own scan would know. */
  def blocks: Locality.Blocks

  /** For any range of its odd files, without filters or constants. The columns are among those of `scans`. */
  def reader(scans: Seq[NativeTable], columns: Seq[WantedColumn]): SparkReader
}

object NativeTable {
  /** Scans with equal options share one Hadoop configuration, which is large. */
  type Configurations = mutable.Map[Map[String, String], SerializableConfiguration]

  /** For a scan of files: its table, or why only Spark's reader can read it. */
  def of(plan: SparkPlan): Option[Either[String, NativeTable]] = plan match {
    case scan: BatchScanExec if IcebergTable.isScan(scan) => Some(IcebergTable.of(scan))
    case scan: FileSourceScanExec => Some(Right(DeltaTable.of(scan).getOrElse(new FileTable(scan))))
    case _ => None
  }

  def sources(tables: Seq[NativeTable]): Vector[Source] = {
    val shared: Configurations = mutable.Map.empty
    tables.toVector.map(_.source(shared))
  }
}

/** Files that Spark lists itself. */
class FileTable(val scan: FileSourceScanExec) extends NativeTable {
  @volatile var blocks: Locality.Blocks = Map.empty

  override def identity: Any = Tables.identityOf(scan)
  override def isRemote: Boolean = Tables.isRemote(scan)
  override def describe(number: Int): TableFacts = Tables.describe(scan, number)
  override def source(shared: NativeTable.Configurations): Source = Tables.source(scan, shared)

  override def listing(region: Region, numbered: Boolean, named: Boolean): Listing = {
    val listed = Tables.list(scan)
    if (isRemote) blocks = Locality.blocks(listed)
    Listing(Tables.files(scan, listed, named, deletesOf), if (numbered) Tables.pieces(scan) else Nil)
  }

  override def reader(scans: Seq[NativeTable], columns: Seq[WantedColumn]): SparkReader = Readers.ofFiles(scan, fieldsAmong(scans), columns)

  protected def deletesOf(file: FileStatusWithMetadata): Option[String] = None

  /** The columns that these scans read from the same files. */
  protected def fieldsAmong(scans: Seq[NativeTable]): Seq[StructField] =
    FileTable.among(scans).filter(_.relation.location eq scan.relation.location).flatMap(_.requiredSchema)
}

object FileTable {
  def among(tables: Seq[NativeTable]): Seq[FileSourceScanExec] = tables.collect { case files: FileTable => files.scan }
}
