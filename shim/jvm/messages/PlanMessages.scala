package org.apache.spark.sql.execution.stoker

import com.fasterxml.jackson.databind.JsonNode

// Spark's plan, as the planner gets it. `stoker.planner.messages.plans` has the same classes, and says what they mean.

case class SparkExpression(
    kind: String,
    number: Int = -1,
    title: String = "",
    shape: Int = 0,
    signature: Int = 0,
    dataType: JsonNode = null,
    children: Seq[SparkExpression] = Nil,
    fields: JsonNode = null,
    id: Option[Long] = None,
    value: JsonNode = null,
    plan: Option[Int] = None,
    objection: Option[String] = None)
  extends Message

case class OutputColumn(id: Long, name: String, dataType: JsonNode) extends Message

case class FileSize(path: String, size: Long, deletes: Option[String] = None) extends Message

case class DataColumn(name: String, kind: String) extends Message

case class FieldFacts(
    number: Option[Int],
    children: Seq[FieldFacts],
    aliases: Option[Seq[String]] = None,
    default: JsonNode = null,
    required: Boolean = false,
    name: Option[String] = None)
  extends Message

case class CsvFacts(
    mode: String,
    separator: String,
    quote: String,
    escape: String,
    comment: Option[String],
    header: Boolean,
    nullValue: String,
    trimsLeft: Boolean,
    trimsRight: Boolean,
    prunes: Boolean,
    multiLine: Boolean)
  extends Message

case class TextFacts(corrupt: String, formats: Seq[Option[String]], zone: Seq[Seq[Long]], csv: Option[CsvFacts]) extends Message

case class DeltaFacts(release: String, columnMapping: String, readerFeatures: Seq[String], addedColumns: Seq[String]) extends Message

case class IcebergFacts(constants: Seq[Int], hasDeletes: Boolean, rows: Long) extends Message

case class TableFacts(
    number: Int,
    format: String,
    label: Option[String],
    bytes: Long,
    largest: Option[FileSize],
    dataColumns: Seq[String],
    fieldIds: Seq[FieldFacts],
    allDataColumns: Seq[DataColumn],
    partitionColumns: Seq[String],
    constants: Seq[String],
    defaults: Seq[String],
    metadataKeys: Seq[String],
    options: Map[String, Option[String]],
    overrides: Seq[String],
    bucketed: Boolean,
    parquetSettings: Map[String, String],
    text: Option[TextFacts],
    delta: Option[DeltaFacts],
    iceberg: Option[IcebergFacts] = None)
  extends Message

case class CsvLineFacts(
    separator: String,
    quote: String,
    escape: String,
    comment: String,
    quotesAll: Boolean,
    escapesQuotes: Boolean,
    trimsLeft: Boolean,
    trimsRight: Boolean,
    twoNulls: String,
    twoEmpties: String)
  extends Message

case class LineFacts(
    line: SparkExpression,
    zone: String,
    formats: Seq[String],
    lineEnd: String,
    header: String = "",
    ignoresNulls: Boolean = false,
    csv: Option[CsvLineFacts] = None,
    options: Map[String, Option[String]] = Map.empty,
    codec: Option[String] = None)
  extends Message

case class OrcFacts(codec: String, settings: Seq[String], inUtc: Boolean) extends Message

case class DeltaWriteFacts(written: Seq[Int], measured: Seq[Seq[Int]], binBytes: Option[Long]) extends Message

case class WriteFacts(
    format: String,
    bucketed: Boolean,
    schema: String,
    partitionColumns: Seq[Int],
    maxRecords: Option[Long],
    codec: Option[String],
    settings: Map[String, String],
    overrides: Seq[String],
    fixedZone: Boolean,
    version: String,
    deletesInput: Boolean,
    lines: Option[LineFacts] = None,
    orc: Option[OrcFacts] = None,
    delta: Option[DeltaWriteFacts] = None)
  extends Message

case class IcebergWriteFacts(
    objection: Option[String] = None,
    schema: String = "",
    icebergSchema: String = "",
    fieldIds: Seq[Int] = Nil,
    measured: Seq[Seq[Int]] = Nil,
    columns: JsonNode = null,
    keys: JsonNode = null,
    deletes: JsonNode = null,
    deletesByFile: Boolean = false,
    distribution: String = "",
    needlessKeys: Int = 0,
    compacts: Boolean = false,
    targetBytes: Long = 0,
    advisoryBytes: Long = 0,
    settings: Map[String, String] = Map.empty)
  extends Message

case class PlanNode(
    kind: String,
    name: String,
    children: Seq[Int],
    output: Seq[OutputColumn],
    startsGroup: Boolean,
    broadcast: Boolean,
    chance: Seq[String],
    estimatedBytes: Option[Long],
    setFields: Seq[String],
    fields: JsonNode,
    table: Option[TableFacts],
    write: Option[WriteFacts],
    icebergWrite: Option[IcebergWriteFacts],
    rereadable: Boolean,
    columnar: Boolean,
    cached: Boolean,
    passesArrow: Boolean,
    rows: Option[Long])
  extends Message

case class SessionFacts(
    settings: Map[String, String],
    zones: Map[String, Seq[Seq[Long]]],
    spark: String,
    java: Int,
    caching: Boolean,
    local: Boolean)
  extends Message
