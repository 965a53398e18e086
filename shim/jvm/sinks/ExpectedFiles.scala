package org.apache.spark.sql.execution.stoker

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.catalog.ExternalCatalogUtils
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.SortExec
import org.apache.spark.sql.execution.datasources.InsertIntoHadoopFsRelationCommand
import org.apache.spark.sql.types.DataType
import org.apache.spark.unsafe.types.UTF8String

/** Compares the blocks of a write with Spark's rows, and tells how they differ, in words that hold no value. */
trait WriteCheck {
  def difference(blocks: RDD[Array[Byte]], rows: RDD[InternalRow]): Option[String]
}

/**
 * What Spark's rows, of the `input` columns, would make of files: each row's `keys` and its `contents` there. Each file
 * has the `order`, and statistics of the fields at the `measured` paths. With `exactKeys`, no two keys name one folder.
 */
case class ExpectedFiles(
    input: Seq[Attribute],
    keys: Seq[Expression],
    contents: FileContents,
    measured: Seq[(Seq[Int], DataType)] = Nil,
    order: Seq[SortOrder] = Nil,
    exactKeys: Boolean = false)
  extends WriteCheck {

  private def keyTypes = keys.map(_.dataType)

  override def difference(blocks: RDD[Array[Byte]], rows: RDD[InternalRow]): Option[String] =
    differenceOf(blocks.mapPartitions(EncodedFile.read(_, keyTypes, measured.map(_._2))), rows)

  def differenceOf(encoded: RDD[EncodedFile], rows: RDD[InternalRow]): Option[String] = {
    val faults = rows.sparkContext.collectionAccumulator[String]
    val found = encoded.flatMap { file =>
      val audit = new FileAudit(file, contents, measured, order)
      keyed(file.key, audit.rows(faults.add(_)))
    }
    val wanted = rows.mapPartitions { all =>
      val (key, values) = (UnsafeProjection.create(keys, input), UnsafeProjection.create(contents.values, input))
      all.flatMap(row => keyed(key(row), contents.stored(values(row))))
    }
    val columns = (contents.types ++ keyTypes).map(AttributeReference("column", _)())
    Verification.difference(found, wanted, columns, Nil).orElse(Some(faults.value).filterNot(_.isEmpty).map(_.get(0)))
  }

  private def keyed(key: InternalRow, rows: Iterator[InternalRow]): Iterator[InternalRow] = {
    val folder = InternalRow.fromSeq(key.toSeq(keyTypes).map {
      case name: UTF8String if !exactKeys && (name.numBytes == 0 || name == ExpectedFiles.DefaultFolder) => null
      case value => value
    })
    rows.map(new JoinedRow(_, folder))
  }
}

object ExpectedFiles {
  private val DefaultFolder = UTF8String.fromString(ExternalCatalogUtils.DEFAULT_PARTITION_NAME)

  /** Of a command that writes plain files, whose rows `native` encodes. */
  def of(command: InsertIntoHadoopFsRelationCommand, native: StokerExec): ExpectedFiles = {
    val (input, folders) = (command.outputColumns.toList, AttributeSet(command.partitionColumns))
    val data = input.filterNot(folders.contains)
    val keys = command.partitionColumns.toList ++ Writes.buckets(command)._1
    WrittenLine.of(command, native) match {
      case Some(line) => ExpectedFiles(input, keys, new FileLines(line))
      case None =>
        val order = Some(native.region.original).collect { case sort: SortExec => sort.sortOrder.toList }.getOrElse(Nil)
          .filterNot(key => keys.exists(_.semanticEquals(key.child)))
          .takeWhile(key => key.deterministic && key.references.subsetOf(AttributeSet(data)))
        ExpectedFiles(input, keys, FileRows(native, data, command.fileFormat), order = order.map(BindReferences.bindReference(_, data)))
    }
  }
}
