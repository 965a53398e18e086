package org.apache.spark.sql.execution.stoker

import org.apache.hadoop.fs.{BlockLocation, LocatedFileStatus}

import org.apache.spark.sql.execution.datasources.PartitionDirectory

/** Where tasks should run. As for Spark's own scans, that is on the three hosts that hold most of their bytes. */
class Locality(tables: Seq[NativeTable]) {

  /** Nothing for a task that reads a cache, since Spark then follows the cache's blocks. */
  def hosts(task: TaskOrder, readers: Map[Int, SharedReader]): Seq[String] =
    if (task.pieces.exists(own => readers(own.slot).reader.cache.isDefined)) Nil
    else {
      val held = task.ranges.flatMap(ofRange) ++ task.pieces.flatMap(own => ofPieces(readers(own.slot).reader, own.numbers))
      // Object stores give "localhost" for every file.
      val totals = held.filter(_._1 != "localhost").groupBy(_._1).toVector.map { case (host, own) => host -> own.map(_._2).sum }
      totals.sortBy(-_._2).take(Locality.MostHosts).map(_._1)
    }

  private def ofRange(range: FileRange): Seq[(String, Long)] =
    tables(range.table).blocks.getOrElse(range.path, Nil).flatMap { block =>
      val shared = range.end.min(block.getOffset + block.getLength) - range.start.max(block.getOffset)
      if (shared > 0) block.getHosts.toList.map(_ -> shared) else Nil
    }

  private def ofPieces(reader: SparkReader, numbers: Seq[Int]): Seq[(String, Long)] =
    numbers.flatMap(reader.rdd.sparkContext.getPreferredLocs(reader.rdd, _)).map(_.host -> Locality.PieceBytes)
}

object Locality {
  /** By each file's path, as `Tables.located` has it. */
  type Blocks = Map[String, Seq[BlockLocation]]

  private val MostHosts = 3
  private val PieceBytes = 128L << 20

  def blocks(listed: Seq[PartitionDirectory]): Blocks = listed.iterator.flatMap(_.files).map(_.fileStatus).collect {
    case file: LocatedFileStatus if file.getBlockLocations != null => Tables.located(file.getPath) -> file.getBlockLocations.toSeq
  }.toMap
}
