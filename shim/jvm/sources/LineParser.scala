package org.apache.spark.sql.execution.stoker

import java.nio.charset.StandardCharsets.UTF_8

import scala.util.Try

import org.apache.hadoop.io.Text

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.csv.{CSVOptions, UnivocityParser}
import org.apache.spark.sql.catalyst.expressions.JoinedRow
import org.apache.spark.sql.catalyst.json.{CreateJacksonParser, JacksonParser, JSONOptionsInRead}
import org.apache.spark.sql.catalyst.util.FailureSafeParser
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.execution.datasources.DataSourceStrategy
import org.apache.spark.sql.execution.datasources.csv.CSVFileFormat
import org.apache.spark.sql.execution.datasources.json.JsonFileFormat
import org.apache.spark.sql.sources.Filter
import org.apache.spark.sql.types.{IntegerType, StructType}
import org.apache.spark.unsafe.types.UTF8String

/** Spark's own parser for a scan of text, which gets the lines that are not plain enough for the worker's. */
sealed abstract class LineParser(required: StructType) extends Serializable {

  /** The scan's options, as Spark understands them. */
  def options: TextFacts

  protected def newParser(): Array[Byte] => Iterator[InternalRow]

  /** What the worker puts after each line. */
  protected def terminator: Char = '\n'

  protected def without(name: String, schema: StructType) = StructType(schema.filterNot(_.name == name))

  /** The rows for lines that each end in the terminator. A last column has the number of the row's line. */
  def blocks(lines: Array[Byte]): Seq[Array[Byte]] = {
    val parse = newParser()
    var start = 0
    val rows = Iterator.from(0).takeWhile(_ => start < lines.length).flatMap { number =>
      var end = start
      while (lines(end) != terminator) end += 1
      val line = java.util.Arrays.copyOfRange(lines, start, end)
      start = end + 1
      parse(line).map(new JoinedRow(_, InternalRow(number)))
    }
    ArrowRows.encode(rows, required.map(_.dataType) :+ IntegerType).toVector
  }
}

object LineParser {
  /** None for other formats, and for options that Spark will refuse. */
  def of(scan: FileSourceScanExec): Option[LineParser] = {
    val (conf, relation) = (scan.conf, scan.relation)
    val (zone, corrupt) = (conf.sessionLocalTimeZone, conf.columnNameOfCorruptRecord)
    def filters = scan.dataFilters.filterNot(Tables.needsSubquery).flatMap(DataSourceStrategy.translateFilter(_, false)).toList
    Try(relation.fileFormat match {
      case _: CSVFileFormat =>
        val options = new CSVOptions(relation.options, conf.csvColumnPruning, zone, corrupt)
        Some(new CsvLines(options, relation.dataSchema, scan.requiredSchema, filters))
      case _: JsonFileFormat =>
        Some(new JsonLines(new JSONOptionsInRead(relation.options, zone, corrupt), scan.requiredSchema, filters))
      case _ => None
    }).getOrElse(None)
  }
}

private class CsvLines(csv: CSVOptions, all: StructType, required: StructType, filters: Seq[Filter])
  extends LineParser(required) {

  override def options: TextFacts = TextFacts(
    csv.columnNameOfCorruptRecord,
    Seq(csv.dateFormatInRead, csv.timestampFormatInRead, csv.timestampNTZFormatInRead),
    Zones.changes(csv.zoneId),
    Some(CsvFacts(
      mode = csv.parseMode.name,
      separator = csv.delimiter,
      quote = csv.quote.toString,
      escape = csv.escape.toString,
      comment = Some(csv.comment.toString).filter(_ => csv.isCommentSet),
      header = csv.headerFlag,
      nullValue = csv.nullValue,
      trimsLeft = csv.ignoreLeadingWhiteSpaceInRead,
      trimsRight = csv.ignoreTrailingWhiteSpaceInRead,
      prunes = csv.columnPruning && !(csv.multiLine && readsWholeRecords),
      multiLine = csv.multiLine)))

  /** Spark 3.5.0 prunes columns with `multiLine` too. */
  private def readsWholeRecords = csv.getClass.getMethods.exists(_.getName == "isColumnPruningEnabled")

  override protected def terminator: Char = if (csv.multiLine) 0 else '\n'

  override protected def newParser(): Array[Byte] => Iterator[InternalRow] = {
    val corrupt = csv.columnNameOfCorruptRecord
    // Spark's reader may take over a file of records after so many rows, and has no filters.
    val pushed = filters.filterNot(filter => csv.multiLine || filter.references.contains(corrupt))
    val parser = new UnivocityParser(without(corrupt, all), without(corrupt, required), csv, pushed)
    parser.tokenizer.parseLine("0") // It starts to skip columns after its first line, and that can change a value.
    val safe = new FailureSafeParser[String](line => parser.parse(line).toList, csv.parseMode, required, corrupt)
    line => safe.parse(new String(line, UTF_8))
  }
}

private class JsonLines(json: JSONOptionsInRead, required: StructType, filters: Seq[Filter]) extends LineParser(required) {
  override def options: TextFacts = TextFacts(
    json.columnNameOfCorruptRecord,
    Seq(json.dateFormatInRead, json.timestampFormatInRead, json.timestampNTZFormatInRead),
    Zones.changes(json.zoneId),
    None)

  override protected def newParser(): Array[Byte] => Iterator[InternalRow] = {
    val corrupt = json.columnNameOfCorruptRecord
    val parser = new JacksonParser(without(corrupt, required), json, true, filters)
    def parse(line: Text) = parser.parse[Text](
      line,
      (factory, text) => json.encoding.fold(CreateJacksonParser.text(factory, text))(CreateJacksonParser.text(_, factory, text)),
      text => UTF8String.fromBytes(text.getBytes, 0, text.getLength))
    val safe = new FailureSafeParser[Text](parse, json.parseMode, required, corrupt)
    line => safe.parse(new Text(line))
  }
}
