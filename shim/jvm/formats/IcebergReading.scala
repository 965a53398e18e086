package org.apache.spark.sql.execution.stoker

import java.io.{DataInputStream, InputStream, ObjectOutputStream}
import java.util.{Arrays, Collections}
import java.util.concurrent.Semaphore
import java.util.function.LongConsumer

import scala.collection.concurrent.TrieMap

import org.apache.spark.{Partition, SparkContext, SparkEnv, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.connector.read.{InputPartition, PartitionReader, PartitionReaderFactory}
import org.apache.spark.sql.execution.datasources.FilePartition
import org.apache.spark.sql.execution.stoker.Reflection._
import org.apache.spark.util.Utils

/**
 * Iceberg's own reader and `FileIO`, wherever the engine needs them. `template` is any partition of the scan, which
 * brings the table and its credentials. A `task` is any of the scan's tasks for a file.
 */
class IcebergReading(template: InputPartition) extends FileAccess {
  @transient private lazy val lengths = TrieMap.empty[String, Long]

  private def named(name: String) = template.ofIceberg(name)

  private def json(parser: String, value: AnyRef) = callStatic[String](named(parser), "toJson", value)

  /** Without the scan's filter: the other scans of the same files share the table. */
  private def wholeFile(task: AnyRef, withDeletes: Boolean): AnyRef = {
    val none = java.lang.reflect.Array.newInstance(named("DeleteFile"), 0).asInstanceOf[Array[AnyRef]]
    val deletes = if (withDeletes) task.get[java.util.List[AnyRef]]("deletes").toArray[AnyRef](none) else none
    val always = callStatic[AnyRef](named("expressions.Expressions"), "alwaysTrue")
    val residuals = callStatic[AnyRef](named("expressions.ResidualEvaluator"), "unpartitioned", always)
    val (schema, spec) = (json("SchemaParser", task.get[AnyRef]("schema")), json("PartitionSpecParser", task.get[AnyRef]("spec")))
    construct[AnyRef](named("BaseFileScanTask"), task.get[AnyRef]("file"), deletes, schema, spec, residuals)
  }

  private def reader(task: AnyRef, columns: Seq[AnyRef]): PartitionReader[InternalRow] = {
    val group = construct[AnyRef](named("BaseScanTaskGroup"), Collections.singletonList(task))
    val schema = json("SchemaParser", construct[AnyRef](named("Schema"), Arrays.asList(columns: _*)))
    val branch = if (IcebergReading.hasBranch(template)) Seq("branch") else Nil
    def kept(names: Seq[String]) = names.map(template.field[AnyRef](_))
    val arguments = kept(Seq("groupingKeyType")) ++ Seq(group) ++ kept(Seq("tableBroadcast", "fileIOBroadcast") ++ branch) ++
      Seq(schema) ++ kept(Seq("caseSensitive", "preferredLocations", "cacheDeleteFilesOnExecutors"))
    construct[PartitionReaderFactory](named("spark.source.SparkRowReaderFactory")).createReader(construct[InputPartition](template.getClass, arguments: _*))
  }

  /** All the rows of the range, deleted or not. */
  def open(task: AnyRef, start: Long, length: Long, columns: Seq[AnyRef]): PartitionReader[InternalRow] =
    reader(construct[AnyRef](named("BaseFileScanTask$SplitScanTask"), start, length, wholeFile(task, withDeletes = false)), columns)

  /** Deletes by equality need the file's rows. The others are positions already. */
  def deletedPlaces(task: AnyRef)(deleted: Long => Unit): Unit = {
    if (task.all("deletes").exists(IcebergFile.isByEquality)) {
      IcebergReading.keySets.acquire()
      try Utils.tryWithResource(reader(wholeFile(task, withDeletes = true), markColumns)) { rows =>
        while (rows.next()) if (rows.get.getBoolean(1)) deleted(rows.get.getLong(0))
      } finally IcebergReading.keySets.release()
    } else IcebergPositions.foreach(IcebergFile.location(task), task.all("deletes").map(asItIs).toSet, loadPositions(task, _))(deleted)
  }

  private def markColumns = Seq("ROW_POSITION", "IS_DELETED").map(IcebergReading.metadataColumn(template, _))

  /** Fails, as its reader would, if the file is gone or these credentials may not read it. */
  private def asItIs(deletes: AnyRef): IcebergPositions.DeleteFile = {
    val location = deletes.get[String]("location")
    val length = lengths.getOrElseUpdate(location, input(location).get[Long]("getLength"))
    IcebergPositions.DeleteFile(location, length, deletes.get[AnyRef]("contentOffset"), deletes.get[Long]("recordCount"))
  }

  private def loadPositions(task: AnyRef, deleted: Long => Unit): Unit = Utils.tryWithResource(reader(task, markColumns)) { unread =>
    val arguments = Seq(unread, IcebergFile.location(task), task.get[AnyRef]("deletes"), construct[AnyRef](named("deletes.DeleteCounter")), Boolean.box(true))
    val places = construct[AnyRef](named("spark.source.BaseReader$SparkDeleteFilter"), arguments: _*).get[AnyRef]("deletedRowPositions")
    val each = new LongConsumer { override def accept(place: Long): Unit = deleted(place) }
    named("deletes.PositionDeleteIndex").getMethod("forEach", classOf[LongConsumer]).invoke(places, each)
  }

  def loader: ClassLoader = template.getClass.getClassLoader

  private def input(location: String) = template.get[AnyRef]("io").call[AnyRef]("newInputFile", location)

  override def size(path: String): Long = input(IcebergPaths.location(path)).get[Long]("getLength")

  override def read(path: String, offset: Long, length: Int): Array[Byte] = {
    val (bytes, ranged) = (new Array[Byte](length), named("io.RangeReadable"))
    Utils.tryWithResource(input(IcebergPaths.location(path)).get[InputStream]("newStream")) { stream =>
      if (ranged.isInstance(stream)) {
        ranged.getMethod("readFully", classOf[Long], classOf[Array[Byte]]).invoke(stream, Long.box(offset), bytes)
      } else {
        named("io.SeekableInputStream").getMethod("seek", classOf[Long]).invoke(stream, Long.box(offset))
        new DataInputStream(stream).readFully(bytes)
      }
    }
    bytes
  }
}

object IcebergReading {
  /** Each reader holds a set of deleted keys. The heap is sized for one of them to a task. */
  private lazy val keySets = new Semaphore(SparkEnv.get.conf.getInt("spark.executor.cores", Runtime.getRuntime.availableProcessors))

  /** Iceberg's code for Spark 3.5 differs a little from that for Spark 4.1. */
  private def hasBranch(partition: InputPartition) = partition.getClass.getDeclaredFields.exists(_.getName == "branch")

  def metadataColumn(library: AnyRef, name: String): AnyRef = library.ofIceberg("MetadataColumns").getField(name).get(null)

  def columns(partition: InputPartition): Seq[AnyRef] =
    partition.get[AnyRef](if (hasBranch(partition)) "expectedSchema" else "projection").all("columns")
}

/** A file's token is its place among the `tasks`. They travel in parcels, so that a Spark task unpacks few but its own. */
class IcebergDeletions(reading: IcebergReading, @transient private val tasks: Vector[AnyRef]) extends Deletions {
  private val perParcel = 64
  private var parcels: Array[Array[Byte]] = Array.empty
  @transient private lazy val unpacked = TrieMap.empty[Int, Array[AnyRef]]

  private def writeObject(out: ObjectOutputStream): Unit = {
    if (tasks != null) parcels = tasks.grouped(perParcel).map(own => Parcels.pack(own.toArray[AnyRef])).toArray
    out.defaultWriteObject()
  }

  private def task(place: Int): AnyRef =
    if (tasks != null) tasks(place)
    else unpacked.getOrElseUpdate(place / perParcel, Parcels.unpack[Array[AnyRef]](parcels(place / perParcel), reading.loader)).apply(place % perParcel)

  override def foreach(path: String, token: String)(deleted: Long => Unit): Unit = reading.deletedPlaces(task(token.toInt))(deleted)
}

/** Reads the range of an odd file that it is asked for. `tasks` has one for each path. */
class IcebergRangeRDD(spark: SparkContext, reading: IcebergReading, tasks: Map[String, AnyRef], columns: Vector[AnyRef])
  extends RDD[InternalRow](spark, Nil) {

  override protected def getPartitions: Array[Partition] = Array.empty

  override def compute(range: Partition, task: TaskContext): Iterator[InternalRow] = {
    val piece = range.asInstanceOf[FilePartition].files.head
    val rows = reading.open(tasks(Tables.located(piece.toPath)), piece.start, piece.length, columns)
    task.addTaskCompletionListener[Unit](_ => rows.close())
    Iterator.continually(rows).takeWhile(_.next()).map(_.get)
  }
}
