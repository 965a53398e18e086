package org.apache.spark.sql.execution.stoker

import java.util.Arrays

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.BoundReference
import org.apache.spark.sql.catalyst.expressions.aggregate.{AggregateExpression, ApproximatePercentile}
import org.apache.spark.sql.catalyst.expressions.aggregate.ApproximatePercentile.PercentileDigest
import org.apache.spark.sql.catalyst.util.QuantileSummaries
import org.apache.spark.sql.catalyst.util.QuantileSummaries.Stats
import org.apache.spark.sql.types._

/**
 * Makes the summary that `percentile_approx` makes of the first column, in arrays of numbers where Spark has an object
 * for each value. A sample has a value, the `weight` of the rows that it stands for, and the `doubt` about its rank.
 */
class QuantileBuilder(dataType: DataType, error: Double) {
  private val batchSize = QuantileSummaries.defaultHeadSize
  private var batch = new Array[Double](16)
  private var waiting = 0
  private var count = 0L
  private var samples = Array.empty[Stats]

  def add(row: InternalRow): Unit = if (!row.isNullAt(0)) {
    if (waiting == batch.length) batch = Arrays.copyOf(batch, batchSize.min(4 * waiting))
    batch(waiting) = QuantileBuilder.number(row, dataType)
    waiting += 1
    if (waiting == batchSize) absorb()
  }

  /** Starts anew. */
  def finish(): PercentileDigest = {
    if (waiting > 0) absorb()
    val summary = new QuantileSummaries(QuantileSummaries.defaultCompressThreshold, error, samples, count, true)
    batch = new Array[Double](16)
    samples = Array.empty
    count = 0
    new PercentileDigest(summary)
  }

  private def absorb(): Unit = {
    Doubles.sort(batch, waiting)
    // How many of the samples go before each new value.
    val before = new Array[Int](waiting)
    var old = 0
    var fresh = 0
    while (fresh < waiting) {
      while (old < samples.length && samples(old).value <= batch(fresh)) old += 1
      before(fresh) = old
      fresh += 1
    }

    // From the top down, a sample takes in its neighbours for as long as the error allows. The lowest stays apart.
    val room = 2 * error * (count + waiting)
    val kept = Array.newBuilder[Stats]
    var (top, weight, doubt) = (0.0, 0L, 0L)
    old = samples.length - 1
    fresh = waiting - 1
    while (old >= 0 || fresh >= 0) {
      val sample = if (fresh < 0 || before(fresh) <= old) samples(old) else null
      val value = if (sample != null) sample.value else batch(fresh)
      val own = if (sample != null) sample.g else 1L
      val isLowest = old + fresh == -1
      if (weight > 0 && !isLowest && own + weight + doubt < room) weight += own
      else {
        if (weight > 0) kept += Stats(top, weight, doubt)
        val isExtreme = isLowest || weight == 0
        doubt = if (sample != null) sample.delta else if (isExtreme) 0L else math.floor(2 * error * (count + fresh + 1)).toLong
        if (isLowest && (weight == 0 || value <= top)) kept += Stats(value, own, doubt) // Spark loses it beneath a NaN.
        top = value
        weight = own
      }
      if (sample != null) old -= 1 else fresh -= 1
    }
    samples = kept.result().reverse
    count += waiting
    waiting = 0
  }
}

object QuantileBuilder {
  private def number(row: InternalRow, dataType: DataType): Double =
    if (dataType eq DoubleType) row.getDouble(0)
    else if (dataType eq IntegerType) row.getInt(0).toDouble
    else if (dataType eq LongType) row.getLong(0).toDouble
    else row.get(0, dataType) match {
      case decimal: Decimal => decimal.toDouble
      case other => other.asInstanceOf[Number].doubleValue
    }

  /** Whether this Spark makes the same summary of a little more than a batch. */
  private lazy val agreesWithSpark: Boolean = {
    val error = 0.001
    val (ours, theirs) = (new QuantileBuilder(DoubleType, error), new PercentileDigest(error))
    for (index <- 0 until QuantileSummaries.defaultHeadSize + 3000) {
      val value = (index / 3 % 9000).toDouble
      ours.add(InternalRow(value))
      theirs.add(value)
    }
    Arrays.equals(ApproximatePercentile.serializer.serialize(ours.finish()), ApproximatePercentile.serializer.serialize(theirs))
  }

  def of(aggregate: AggregateExpression): Option[QuantileBuilder] = aggregate.aggregateFunction match {
    case function: ApproximatePercentile if aggregate.filter.isEmpty && agreesWithSpark =>
      Some(function.child).collect { case BoundReference(0, dataType, _) =>
        new QuantileBuilder(Storage.of(dataType), function.createAggregationBuffer().quantileSummaries.relativeError)
      }
    case _ => None
  }
}
