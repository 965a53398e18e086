package org.apache.spark.sql.execution.stoker

import java.io.FileOutputStream

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{InterpretedOrdering, SortOrder}
import org.apache.spark.sql.catalyst.util.{ArrayData, MapData, TypeUtils}
import org.apache.spark.sql.types._
import org.apache.spark.util.{CompletionIterator, Utils}

/** Reads one encoded file back in a task, and holds its rows against what is claimed of them: count, order and statistics. */
class FileAudit(file: EncodedFile, contents: FileContents, measured: Seq[(Seq[Int], DataType)], order: Seq[SortOrder]) {
  private val whole = StructType(contents.types.map(StructField("column", _)))
  private val fields = measured.map { case (path, dataType) => new FileAudit.Field(path.toList, dataType) }
  private val ordering = new InterpretedOrdering(order)
  private var last: Option[InternalRow] = None
  private var count = 0L
  private var isSorted = true

  private def add(row: InternalRow): InternalRow = {
    count += 1
    fields.foreach(_.add(row, whole))
    if (order.nonEmpty) {
      isSorted &&= last.forall(ordering.lteq(_, row))
      last = Some(row.copy())
    }
    row
  }

  /** Tells of any `fault` by the time that the rows end. */
  def rows(fault: String => Unit): Iterator[InternalRow] = {
    val copy = LocalDisk.plainFile().getOrElse(throw new NativeFailure("an encoded file can't be read back without a copy in the clear"))
    TaskContext.get().addTaskCompletionListener[Unit](_ => copy.delete())
    Utils.tryWithResource(new FileOutputStream(copy))(file.copyTo(_))
    CompletionIterator[InternalRow, Iterator[InternalRow]](contents.read(copy, fault).map(add), {
      copy.delete()
      if (contents.isInstanceOf[FileRows] && count != file.rows) fault("a file's rows are miscounted")
      if (!isSorted) fault("a file's rows are out of order")
      for ((field, claimed) <- fields.zip(file.statistics) if !field.has(claimed)) {
        fault(s"a file has wrong statistics in column ${field.path.head + 1} (${field.dataType.typeName})")
      }
    })
  }
}

object FileAudit {

  private class Field(val path: List[Int], val dataType: DataType) {
    private val ordering = dataType match {
      case _: StructType | _: ArrayType | _: MapType => None
      case leaf => Some(TypeUtils.getInterpretedOrdering(leaf))
    }
    private var own = FieldStatistics(null, null, 0, 0, 0)

    def add(value: Any, held: DataType, rest: List[Int] = path): Unit = (value, held, rest) match {
      case (_, _, Nil) => measure(value)
      case (row, t: StructType, place :: deeper) =>
        val part = Option(row.asInstanceOf[InternalRow]).filterNot(_.isNullAt(place)).map(_.get(place, t(place).dataType))
        add(part.orNull, t(place).dataType, deeper)
      case (array: ArrayData, t: ArrayType, _ :: deeper) => array.foreach(t.elementType, (_, item) => add(item, t.elementType, deeper))
      case (map: MapData, t: MapType, 0 :: _) => add(map.keyArray(), ArrayType(t.keyType), rest)
      case (map: MapData, t: MapType, _) => add(map.valueArray(), ArrayType(t.valueType), rest)
      case _ =>
    }

    private def measure(value: Any): Unit = {
      own = own.copy(values = own.values + 1)
      value match {
        case null => own = own.copy(nulls = own.nulls + 1)
        case number: Number if number.doubleValue.isNaN => own = own.copy(nans = own.nans + 1)
        case _ => ordering.foreach { by =>
          if (own.least == null || by.lt(value, own.least)) own = own.copy(least = InternalRow.copyValue(value))
          if (own.greatest == null || by.gt(value, own.greatest)) own = own.copy(greatest = InternalRow.copyValue(value))
        }
      }
    }

    def has(claimed: FieldStatistics): Boolean = {
      def same(one: Any, other: Any) = if (one == null || other == null) one == other else ordering.exists(_.equiv(one, other))
      same(own.least, claimed.least) && same(own.greatest, claimed.greatest) &&
        (own.values, own.nulls, own.nans) == ((claimed.values, claimed.nulls, claimed.nans))
    }
  }
}
