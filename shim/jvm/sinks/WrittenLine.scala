package org.apache.spark.sql.execution.stoker

import java.io.{CharArrayWriter, Writer}
import java.util.Locale

import scala.util.Try

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.csv.{CSVOptions, UnivocityGenerator}
import org.apache.spark.sql.catalyst.expressions.{AttributeSeq, Expression}
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenFallback
import org.apache.spark.sql.catalyst.json.{JacksonGenerator, JSONOptions}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.datasources.InsertIntoHadoopFsRelationCommand
import org.apache.spark.sql.execution.datasources.csv.CSVFileFormat
import org.apache.spark.sql.execution.datasources.json.JsonFileFormat
import org.apache.spark.sql.types.{DataType, StringType, StructType}
import org.apache.spark.unsafe.types.UTF8String

/** What Spark's own writer of CSV or JSON puts in a file for a row. It gets the rows that are not plain enough for the engine. */
case class WrittenLine(children: Seq[Expression], writer: LineWriter) extends Expression with CodegenFallback {
  @transient private lazy val out = new CharArrayWriter
  @transient private lazy val write = writer.onto(out)

  override def nullable: Boolean = false
  override def dataType: DataType = StringType
  override def prettyName: String = "lines of text"
  override protected def withNewChildrenInternal(others: IndexedSeq[Expression]): Expression = copy(children = others)

  override def eval(input: InternalRow): Any = {
    out.reset()
    write(InternalRow.fromSeq(children.map(_.eval(input))))
    UTF8String.fromString(out.toString)
  }
}

object WrittenLine {
  private val Compress = "mapreduce.output.fileoutputformat.compress"

  /** Those with a dot are Hadoop's, and may hold credentials. */
  private def ownOptions(command: InsertIntoHadoopFsRelationCommand) = command.options.toList.filterNot(_._1.contains(".")).toMap

  /** None for other formats, and for options that Spark will refuse. */
  def of(command: InsertIntoHadoopFsRelationCommand, plan: SparkPlan): Option[WrittenLine] = {
    lazy val columns = command.outputColumns.toList.filterNot(column => command.partitionColumns.exists(_.exprId == column.exprId))
    val (options, zone, corrupt) = (ownOptions(command), plan.conf.sessionLocalTimeZone, plan.conf.columnNameOfCorruptRecord)
    def schema = AttributeSeq(columns).toStructType
    def checked(writer: LineWriter) = Some(writer).filter(_.onto(new CharArrayWriter) != null)
    Try(command.fileFormat match {
      case _: CSVFileFormat => checked(new CsvLineWriter(new CSVOptions(options, true, zone, corrupt), schema))
      case _: JsonFileFormat => checked(new JsonLineWriter(new JSONOptions(options, zone, corrupt), schema))
      case _ => None
    }).getOrElse(None).map(WrittenLine(columns.map(_.withNullability(true)), _))
  }

  def describe(command: InsertIntoHadoopFsRelationCommand, plan: SparkPlan, parts: ExpressionExport, zones: Zones): Option[LineFacts] =
    of(command, plan).map { line =>
      def byHadoop = plan.session.sessionState.newHadoopConfWithOptions(command.options).getBoolean(Compress, false)
      val facts = line.writer.facts(parts.exported(line))
      zones.note(facts.zone)
      facts.copy(
        options = ownOptions(command).map { case (key, value) => key.toLowerCase(Locale.ROOT) -> Option(value) },
        codec = line.writer.codec.fold(Some(Compress).filter(_ => byHadoop))(Option(_)))
    }
}

sealed abstract class LineWriter extends Serializable {

  /** The class that the options name, which is null for no compression. */
  def codec: Option[String]

  def header: String = ""

  def facts(line: SparkExpression): LineFacts

  def onto(out: Writer): InternalRow => Unit
}

private class CsvLineWriter(csv: CSVOptions, schema: StructType) extends LineWriter {
  override def codec: Option[String] = csv.compressionCodec

  override def onto(out: Writer): InternalRow => Unit = {
    val generator = new UnivocityGenerator(schema, out, csv)
    row => {
      generator.write(row)
      generator.flush()
    }
  }

  private def written(columns: StructType)(write: UnivocityGenerator => Unit): String = {
    val out = new CharArrayWriter
    val generator = new UnivocityGenerator(columns, out, csv)
    write(generator)
    generator.close()
    out.toString
  }

  override def header: String = if (csv.headerFlag && schema.nonEmpty) written(schema)(_.writeHeaders()) else ""

  /** A line with the value in two fields, since one with nothing in it is left out. */
  private def twice(value: UTF8String) = written(new StructType().add("a", StringType).add("b", StringType))(_.write(InternalRow(value, value)))

  override def facts(line: SparkExpression): LineFacts = {
    val format = csv.asWriterSettings.getFormat
    LineFacts(
      line,
      csv.zoneId.getId,
      Seq(csv.dateFormatInWrite, csv.timestampFormatInWrite, csv.timestampNTZFormatInWrite),
      format.getLineSeparatorString,
      header = header,
      csv = Some(CsvLineFacts(
        separator = csv.delimiter,
        quote = csv.quote.toString,
        escape = csv.escape.toString,
        comment = format.getComment.toString,
        quotesAll = csv.quoteAll,
        escapesQuotes = csv.escapeQuotes,
        trimsLeft = csv.ignoreLeadingWhiteSpaceFlagInWrite,
        trimsRight = csv.ignoreTrailingWhiteSpaceFlagInWrite,
        twoNulls = twice(null),
        twoEmpties = twice(UTF8String.EMPTY_UTF8))))
  }
}

private class JsonLineWriter(json: JSONOptions, schema: StructType) extends LineWriter {
  override def codec: Option[String] = json.compressionCodec

  override def onto(out: Writer): InternalRow => Unit = {
    val generator = new JacksonGenerator(schema, out, json)
    row => {
      generator.write(row)
      generator.writeLineEnding()
      generator.flush()
    }
  }

  override def facts(line: SparkExpression): LineFacts = LineFacts(
    line,
    json.zoneId.getId,
    Seq(json.dateFormatInWrite, json.timestampFormatInWrite, json.timestampNTZFormatInWrite),
    json.lineSeparatorInWrite,
    ignoresNulls = json.ignoreNullFields)
}
