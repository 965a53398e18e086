package org.apache.spark.sql.execution.stoker

import java.io.{BufferedInputStream, ByteArrayInputStream, ByteArrayOutputStream, File, FileInputStream, InputStream}
import java.nio.charset.StandardCharsets.UTF_8
import java.util.Arrays
import java.util.zip.GZIPInputStream

import org.apache.spark.TaskContext
import org.apache.spark.paths.SparkPath
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Expression, UnsafeProjection}
import org.apache.spark.sql.execution.datasources.{FileFormat, PartitionedFile}
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.types.{BinaryType, DataType, StructType}
import org.apache.spark.util.CompletionIterator

/** How verification reads an encoded file back, with no native code. A row of Spark's puts its `values` there. */
sealed trait FileContents extends Serializable {
  def values: Seq[Expression]

  /** Of what is `read`, and of what the values are `stored` as. */
  def types: Seq[DataType]

  def stored(values: InternalRow): Iterator[InternalRow]

  def read(file: File, fault: String => Unit): Iterator[InternalRow]
}

/** Parquet or ORC, by Spark's own reader. */
class FileRows private (val values: Seq[Expression], schema: StructType, reader: PartitionedFile => Iterator[InternalRow]) extends FileContents {
  override def types: Seq[DataType] = schema.fields.toList.map(_.dataType)

  override def stored(values: InternalRow): Iterator[InternalRow] = Iterator.single(values)

  override def read(file: File, fault: String => Unit): Iterator[InternalRow] =
    reader(PartitionedFile(InternalRow.empty, SparkPath.fromUri(file.toURI), 0, file.length)).map(UnsafeProjection.create(schema))
}

object FileRows {
  private val Options = Map(FileFormat.OPTION_RETURNING_BATCH -> "false", "datetimeRebaseMode" -> "CORRECTED", "int96RebaseMode" -> "CORRECTED")

  def apply(native: StokerExec, values: Seq[Expression], format: FileFormat = new ParquetFileFormat): FileRows = {
    val (session, schema) = (native.session, DataType.fromJson(native.region.description.schema.get).asInstanceOf[StructType].asNullable)
    val reader = format.buildReaderWithPartitionValues(session, schema, StructType(Nil), schema, Nil, Options, session.sessionState.newHadoopConf())
    new FileRows(values.toList, schema, reader)
  }
}

/** CSV or JSON, as the bytes up to each line feed. A value may hold some, so a row can be several such lines. */
class FileLines(line: WrittenLine) extends FileContents {
  private val header = line.writer.header.getBytes(UTF_8)
  private val isGzip = line.writer.codec.exists(_ != null)

  override def values: Seq[Expression] = List(line)
  override def types: Seq[DataType] = List(BinaryType)

  override def stored(values: InternalRow): Iterator[InternalRow] = lines(new ByteArrayInputStream(values.getBinary(0)))

  override def read(file: File, fault: String => Unit): Iterator[InternalRow] = {
    val raw = new FileInputStream(file)
    TaskContext.get().addTaskCompletionListener[Unit](_ => raw.close())
    val in = new BufferedInputStream(if (isGzip) new GZIPInputStream(raw) else raw)
    if (!Arrays.equals(in.readNBytes(header.length), header)) fault("a file has another header")
    CompletionIterator[InternalRow, Iterator[InternalRow]](lines(in), in.close())
  }

  private def lines(in: InputStream): Iterator[InternalRow] = Iterator.continually {
    val text = new ByteArrayOutputStream
    var byte = 0
    while (byte != '\n' && { byte = in.read(); byte >= 0 }) text.write(byte)
    text.toByteArray
  }.takeWhile(_.nonEmpty).map(InternalRow(_))
}
