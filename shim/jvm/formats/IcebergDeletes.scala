package org.apache.spark.sql.execution.stoker

import scala.collection.mutable

import org.roaringbitmap.longlong.Roaring64NavigableMap

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression, GenericInternalRow, GetStructField, SpecificInternalRow}
import org.apache.spark.sql.connector.write.DeltaWriter
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.types.UTF8String

/**
 * The rows that a write deletes, on their way to Iceberg's own writers of position deletes and deletion vectors.
 *
 * A block of them has a row for each data file: a list of positions, the path, the spec, and the partition's fields.
 */
class IcebergDeletes(ids: StructType, metadata: StructType) extends Serializable {
  private val Seq(fileAt, positionAt) = Seq("_file", "_pos").map(ids.fieldIndex)
  private val Seq(specAt, partitionAt) = Seq("_spec_id", "_partition").map(metadata.fieldIndex)
  private val partitionTypes = metadata(partitionAt).dataType.asInstanceOf[StructType].fields.toList.map(_.dataType)
  private val types = List(ArrayType(LongType), StringType, IntegerType) ++ partitionTypes

  /** What the worker needs of each deleted row, in the order of a block's columns. */
  def columns(id: Seq[Attribute], facts: Seq[Attribute]): Seq[Expression] =
    Seq(id(positionAt), id(fileAt), facts(specAt)) ++ partitionTypes.indices.map(GetStructField(facts(partitionAt), _))

  /** Those `columns` again, for each position in a block. */
  def rows(block: Array[Byte]): Iterator[InternalRow] = ArrowRows.localRows(Seq(block), types).iterator.flatMap { row =>
    val others = row.toSeq(types).tail
    row.getArray(0).toLongArray().iterator.map(position => InternalRow.fromSeq(position +: others))
  }

  /** One task's. */
  class Collected {
    /** By spec and partition. */
    private val partitions = mutable.Map.empty[(Int, Seq[Any]), (InternalRow, mutable.Map[UTF8String, Roaring64NavigableMap])]

    def add(block: Array[Byte]): Unit = for (row <- ArrowRows.localRows(Seq(block), types)) {
      val values = Array.tabulate[Any](partitionTypes.size)(n => if (row.isNullAt(3 + n)) null else row.get(3 + n, partitionTypes(n)))
      val key = values.toList.map {
        case number @ (_: Float | _: Double) => number.toString
        case other => IcebergPartitions.asIcebergs(other)
      }
      val (_, files) = partitions.getOrElseUpdate(row.getInt(2) -> key, (new GenericInternalRow(values).copy(), mutable.Map.empty))
      val positions = files.getOrElseUpdate(row.getUTF8String(1).clone(), new Roaring64NavigableMap)
      row.getArray(0).toLongArray().foreach(positions.addLong)
    }

    /** Some of the writers need them grouped by spec and partition, and sorted by path and position. */
    def handTo(writer: DeltaWriter[InternalRow]): Unit = {
      val (id, facts) = (new SpecificInternalRow(ids), new GenericInternalRow(metadata.size))
      for (((spec, _), (partition, files)) <- partitions.toList.sortBy(_._1._1); path <- files.keys.toList.sortBy(_.toString)) {
        facts.update(specAt, spec)
        facts.update(partitionAt, partition)
        id.update(fileAt, path)
        val positions = files(path).getLongIterator
        while (positions.hasNext) {
          id.setLong(positionAt, positions.next())
          writer.delete(facts, id)
        }
      }
    }
  }
}

object IcebergDeletes {
  private val Mark = "deletes".getBytes("US-ASCII")

  /** Such a block stands where a file's header could, and says that the next one has deletes. */
  def isMark(block: Array[Byte]): Boolean = java.util.Arrays.equals(block, Mark)
}
