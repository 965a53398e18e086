package org.apache.spark.sql.execution.stoker

import java.nio.ByteBuffer
import java.util.function.{Function => JFunction}

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenFallback
import org.apache.spark.sql.catalyst.util.DateTimeConstants.{MICROS_PER_DAY, MICROS_PER_HOUR}
import org.apache.spark.sql.execution.stoker.IcebergWrite.Declined
import org.apache.spark.sql.execution.stoker.Reflection._
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.types.UTF8String

/** One of Iceberg's partition transforms, computed by its own code. */
case class IcebergTransform(child: Expression, title: String, function: JFunction[Any, Any], dataType: DataType)
  extends UnaryExpression with CodegenFallback {

  override def prettyName: String = title
  override protected def withNewChildInternal(other: Expression): Expression = copy(child = other)

  override protected def nullSafeEval(value: Any): Any = function.apply(IcebergPartitions.asIcebergs(value)) match {
    case number: java.math.BigDecimal => Decimal(number)
    case bytes: ByteBuffer => Array.tabulate(bytes.remaining)(place => bytes.get(bytes.position() + place))
    case other => other
  }
}

/** A row's partition, as expressions that the planner can translate. */
object IcebergPartitions {
  private val Sized = """(\w+)\[(\d+)\]""".r

  def asIcebergs(value: Any): Any = value match {
    case text: UTF8String => text.toString
    case number: Decimal => number.toJavaBigDecimal
    case bytes: Array[Byte] => ByteBuffer.wrap(bytes)
    case other => other
  }

  /** The value of one field of a spec. `source` gives a column by its id in `schema`. */
  def value(field: AnyRef, schema: AnyRef, source: Int => Expression): Expression = {
    val (transform, id) = (field.call[AnyRef]("transform"), field.call[Int]("sourceId"))
    lazy val column = source(id)
    def byIceberg(title: String, result: DataType = IntegerType) = {
      val bind = transform.getClass.getMethod("bind", transform.ofIceberg("types.Type"))
      bind.setAccessible(true)
      IcebergTransform(column, title, bind.invoke(transform, schema.call[AnyRef]("findType", id)).asInstanceOf[JFunction[Any, Any]], result)
    }
    transform.toString match {
      case "void" => Literal(null, IntegerType)
      case "identity" if column.dataType == FloatType || column.dataType == DoubleType =>
        throw new Declined(s"a partition column of type ${column.dataType.typeName}")
      case "identity" => column
      case Sized("bucket", count) => number(column).fold[Expression](byIceberg("bucket"))(bucket(_, count.toInt))
      case Sized("truncate", width) if column.dataType == StringType => Substring(column, Literal(1), Literal(width.toInt))
      case Sized("truncate", _) if !column.dataType.isInstanceOf[DecimalType] => byIceberg("truncate", column.dataType)
      // Rounding down can add a digit.
      case Sized("truncate", _) =>
        byIceberg("truncate", DecimalType(DecimalType.MAX_PRECISION, column.dataType.asInstanceOf[DecimalType].scale))
      // Iceberg has a rounding of its own for earlier times.
      case unit @ ("year" | "month" | "day" | "hour") =>
        If(LessThan(number(column).get, Literal(0L)), byIceberg(unit), since1970(column, unit))
      case other => throw new Declined(s"the partition transform $other")
    }
  }

  /** The long that a value is held as, if there is one. */
  private def number(column: Expression): Option[Expression] = Some(column.dataType).collect {
    case LongType => column
    case IntegerType => Cast(column, LongType)
    case DateType => Cast(UnixDate(column), LongType)
    case TimestampType => UnixMicros(column)
    case TimestampNTZType => UnixMicros(Cast(column, TimestampType, Some("UTC")))
  }

  /** For eight bytes, Spark's Murmur3 is the standard one. */
  private def bucket(number: Expression, count: Int): Expression = {
    val hash = BitwiseAnd(Murmur3Hash(Seq(number), 0), Literal(Int.MaxValue))
    If(IsNull(number), Literal(null, IntegerType), Remainder(hash, Literal(count)))
  }

  private def since1970(column: Expression, unit: String): Expression = {
    def whole(micros: Long) = Cast(IntegralDivide(number(column).get, Literal(micros)), IntegerType)
    val date = if (column.dataType == DateType) column else DateFromUnixDate(whole(MICROS_PER_DAY))
    val years = Subtract(Year(date), Literal(1970))
    unit match {
      case "year" => years
      case "month" => Add(Multiply(years, Literal(12)), Subtract(Month(date), Literal(1)))
      case "day" => UnixDate(date)
      case "hour" => whole(MICROS_PER_HOUR)
    }
  }
}
