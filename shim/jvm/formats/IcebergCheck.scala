package org.apache.spark.sql.execution.stoker

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{AttributeReference, Expression, IsNull, Literal, Predicate, UnsafeProjection}

/** Verifies a write of Iceberg. A row goes into a file, unless it has a position among its `deleted` values. */
class IcebergCheck(sink: IcebergFiles, files: ExpectedFiles, deletes: Option[IcebergDeletes], deleted: Seq[Expression])
  extends WriteCheck with Serializable {

  private def sparks(rows: RDD[InternalRow], kept: Boolean): RDD[InternalRow] = rows.mapPartitions { all =>
    val isKept = Predicate.create(deleted.headOption.fold[Expression](Literal(true))(IsNull(_)), files.input)
    all.filter(isKept.eval(_) == kept)
  }

  override def difference(blocks: RDD[Array[Byte]], rows: RDD[InternalRow]): Option[String] = {
    val parts = blocks.mapPartitions(sink.parts)
    files.differenceOf(parts.flatMap(_.toOption), sparks(rows, kept = true)).orElse(deletes.flatMap { own =>
      val found = parts.flatMap(_.swap.toOption).flatMap(own.rows)
      val wanted = sparks(rows, kept = false).mapPartitions[InternalRow](_.map(UnsafeProjection.create(deleted, files.input)))
      val columns = deleted.map(value => AttributeReference("column", value.dataType)())
      Verification.difference(found, wanted, columns, Nil).map("among the deleted rows, " + _)
    })
  }
}
