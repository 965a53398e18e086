package org.apache.spark.testing

import org.apache.hadoop.hive.ql.exec.UDF

import org.apache.spark.TaskContext
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.{Encoder, Encoders, Row, SparkSession}
import org.apache.spark.sql.api.java.UDF1
import org.apache.spark.sql.catalyst.expressions.{Expression, UnaryExpression}
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenFallback
import org.apache.spark.sql.expressions.{Aggregator, MutableAggregationBuffer, UserDefinedAggregateFunction}
import org.apache.spark.sql.functions.{udaf, udf}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{BooleanType, DataType, StringType, StructType}
import org.apache.spark.util.LongAccumulator

case class Parts(length: Int, letters: Seq[String])

class Shout extends UDF1[String, String] {
  override def call(text: String): String = if (text == null) "?" else text + "!"
}

class HiveTwice extends UDF {
  def evaluate(text: String): String = if (text == null) null else text + text
}

/** Like the function of the Avro package, it gives another value if its child can be NULL. */
case class ToAvro(child: Expression, schema: Option[String]) extends UnaryExpression with CodegenFallback {
  override def prettyName: String = "to_avro"
  override def dataType: DataType = BooleanType
  override def nullSafeEval(value: Any): Any = child.nullable
  override protected def withNewChildInternal(newChild: Expression): ToAvro = copy(child = newChild)
}

/** Its value shows the order of the rows, and where each partition ends. */
class Trace(counter: Option[LongAccumulator]) extends Aggregator[String, String, String] {
  override def zero: String = ""
  override def reduce(trace: String, text: String): String = { counter.foreach(_.add(1)); s"$trace $text" }
  override def merge(trace: String, other: String): String = s"$trace|$other"
  override def finish(trace: String): String = trace
  override def bufferEncoder: Encoder[String] = Encoders.STRING
  override def outputEncoder: Encoder[String] = Encoders.STRING
}

class OldTrace extends UserDefinedAggregateFunction {
  override def inputSchema: StructType = new StructType().add("text", StringType)
  override def bufferSchema: StructType = inputSchema
  override def dataType: DataType = StringType
  override def deterministic: Boolean = true
  override def initialize(buffer: MutableAggregationBuffer): Unit = buffer(0) = ""
  override def update(buffer: MutableAggregationBuffer, row: Row): Unit = buffer(0) = s"${buffer(0)} ${row(0)}"
  override def merge(buffer: MutableAggregationBuffer, other: Row): Unit = buffer(0) = s"${buffer(0)}|${other(0)}"
  override def evaluate(buffer: Row): Any = buffer(0)
}

/** Tasks load this class anew, so the count is kept where the driver's copy finds it too. */
object Functions {
  def count(next: Long => Long): Long = "calls".synchronized {
    val before = System.getProperty("calls", "0").toLong
    System.setProperty("calls", next(before).toString)
    before
  }
}

class Functions {
  def calls(): Long = Functions.count(_ => 0)

  def register(spark: SparkSession): LongAccumulator = {
    val counter = spark.sparkContext.longAccumulator
    def adding(step: Int) = udf((n: Int) => n + step)
    Seq(
      "plus_one" -> adding(1),
      "plus_two" -> adding(2),
      "seen" -> udf { (n: Integer) => Functions.count(_ + 1); n },
      "ticket" -> udf(() => Functions.count(_ + 1)),
      "filled" -> udf { (n: Long, size: Int) => Functions.count(_ + 1); val bytes = new Array[Byte](size); bytes(0) = n.toByte; bytes },
      "size_of" -> udf((text: String) => text.length),
      "share" -> udf((n: Int) => 100 / n),
      "parts" -> udf((text: String) => Option(text).map(t => Parts(t.length, t.split("").toSeq))),
      "described" -> udf((record: Row, items: Seq[Integer], pairs: Map[String, Long]) => s"$record $items ${Option(pairs).map(_.toSeq.sorted)}"),
      "vector_of" -> udf((items: Seq[Double]) => Vectors.dense(items.toArray)),
      "items_of" -> udf((vector: Vector) => vector.toArray),
      "setting" -> udf((key: String) => SQLConf.get.getConfString(key) + " " + TaskContext.get().getLocalProperty(key)),
      "counted" -> udf { (n: Long) => counter.add(1); n },
      "trace" -> udaf(new Trace(None), Encoders.STRING),
      "counted_trace" -> udaf(new Trace(Some(counter)), Encoders.STRING),
      "thread" -> udf { (n: Long) => Thread.sleep(2); Thread.currentThread.getId },
      "forever" -> udf { (n: Long) => Functions.count(_ + 1); Thread.sleep(100000); n }
    ).foreach { case (name, function) => spark.udf.register(name, function) }
    spark.sessionState.functionRegistry.createOrReplaceTempFunction(
      "as_avro", (args: Seq[Expression]) => ToAvro(args.head, args.lift(1).map(_.toString)), "scala_udf")
    counter
  }
}
