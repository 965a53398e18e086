package org.apache.spark.sql.execution.stoker

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Ascending, Descending, NullsFirst, NullsLast, SortOrder}
import org.apache.spark.sql.catalyst.plans.physical._
import org.apache.spark.sql.execution.CoalesceExec
import org.apache.spark.sql.execution.exchange.ShuffleExchangeExec

/** Gives a region's result the partitions that a `repartition` or a `coalesce` beneath it has asked for. */
object Layouts {

  /** What Spark's next operator may count on. */
  def promised(native: StokerExec): Partitioning = native.region.layout match {
    case Some(layout) if layout.kind == "single" => SinglePartition
    case Some(layout) if layout.kind == "hash" && layout.fixed => partitioning(native, layout, layout.count)
    case _ => UnknownPartitioning(0)
  }

  def dealt(native: StokerExec, rows: RDD[InternalRow]): RDD[InternalRow] = native.region.layout.fold(rows) { layout =>
    val adapts = !layout.fixed && native.conf.adaptiveExecutionEnabled && native.conf.coalesceShufflePartitionsEnabled
    val count = if (adapts) rows.getNumPartitions.min(layout.count).max(1) else layout.count
    native.session.withActive {
      val source = StokerRowsExec(native.output, () => rows)
      layout.kind match {
        case "single" | "coalesce" => CoalesceExec(count, source).execute()
        case "even" if adapts => rows
        case _ => ShuffleExchangeExec(partitioning(native, layout, count), source).execute()
      }
    }
  }

  private def partitioning(native: StokerExec, layout: ResultLayout, count: Int): Partitioning = {
    val keys = layout.keys.map { key =>
      SortOrder(native.output(key.column), if (key.descending) Descending else Ascending, if (key.nullsFirst) NullsFirst else NullsLast, Nil)
    }
    layout.kind match {
      case "hash" => HashPartitioning(keys.map(_.child), count)
      case "range" => RangePartitioning(keys, count)
      case _ => RoundRobinPartitioning(count)
    }
  }
}
