package org.apache.spark.sql.execution.stoker

import com.fasterxml.jackson.databind.JsonNode

// The planner's calls. `stoker.planner.messages.calls` has the same classes, and says what they mean.

case class PlannerLaunch(secret: String, userCode: UserCodeLists, container: Option[Container]) extends Message

case class Refusal(reason: String, warning: Option[String]) extends Message

case class Reply(answer: JsonNode, refusal: Option[Refusal]) extends Message

case class Hello() extends Message

case class Greeting(operators: Seq[String], settings: Seq[String], prefixes: Seq[String]) extends Message

case class YarnCluster(
    least: Long, step: Long, largest: Seq[Long], nodes: Seq[Long], free: Seq[Long], queue: Long, master: Long, masterRuns: Boolean, executors: Int)
  extends Message

case class ContainerRequest(
    container: Container, cores: Int, setsOverhead: Boolean, setsExecutors: Boolean, cluster: Option[YarnCluster], settings: Map[String, String])
  extends Message

case class ContainerChoice(container: Container, refusal: Option[String]) extends Message

case class FunctionsRequest(spark: String) extends Message

case class DeclaredFunction(name: String, takes: Seq[String], returns: String, kind: Int, command: String) extends Message

case class DeclaredFunctions(functions: Seq[DeclaredFunction], python: String) extends Message

case class PlanRequest(nodes: Seq[PlanNode], session: SessionFacts, sources: Option[Endpoint]) extends Message

case class Hole(expression: Int, place: Int) extends Message

case class CallOrder(key: Long, expression: Int, holes: Seq[Hole], collated: Boolean, step: Option[String]) extends Message

case class PythonInput(input: Int, columns: Seq[Int]) extends Message

case class Grouping(keys: Seq[Int], partitions: Option[Int]) extends Message

case class LayoutKey(column: Int, descending: Boolean, nullsFirst: Boolean) extends Message

case class ResultLayout(kind: String, count: Int, fixed: Boolean, keys: Seq[LayoutKey]) extends Message

case class RegionDescription(
    root: Int,
    inputs: Seq[Int],
    tables: Seq[Int],
    numbered: Seq[Int],
    numberedInputs: Seq[Int],
    named: Seq[Int],
    directInputs: Seq[Int],
    pythonInputs: Seq[PythonInput],
    groups: Option[Grouping],
    spreads: Boolean,
    streams: Boolean,
    ordered: Boolean,
    fills: Boolean,
    layout: Option[ResultLayout],
    plan: String,
    write: Option[String],
    schema: Option[String],
    verify: Option[String],
    calls: Seq[CallOrder],
    counters: Seq[Int],
    lines: Seq[String],
    operators: Seq[String],
    sparkExpressions: Seq[String])
  extends Message

case class Reason(node: Int, text: String) extends Message

case class Choice(regions: Seq[RegionDescription], reasons: Seq[Reason], keptSubqueries: Seq[Int]) extends Message

case class FilePiece(path: String, size: Long, start: Long, end: Long, values: JsonNode) extends Message

case class FillRequest(plan: String, partitions: Seq[Seq[FilePiece]], session: SessionFacts) extends Message

case class FillOrder(fragment: String, files: Seq[String]) extends Message

case class ListedPartition(values: JsonNode, files: Seq[FileSize]) extends Message

case class Piece(path: String, start: Long, partition: Int) extends Message

case class Listing(partitions: Seq[ListedPartition], pieces: Seq[Piece]) extends Message

case class DirectInput(input: Int, sizes: Seq[Long], columnar: Boolean, homes: Seq[Int]) extends Message

case class Start(
    run: String,
    plan: String,
    write: Option[String],
    folder: Option[String],
    tables: Seq[Listing],
    inputs: Seq[DirectInput],
    spreads: Boolean,
    groups: Option[Grouping],
    session: SessionFacts,
    sources: Option[Endpoint],
    cores: Int,
    executors: Int,
    outgrown: Seq[Int])
  extends Message

case class BlockRange(stage: Int, firstTask: Int, endTask: Int, firstPartition: Int, endPartition: Int) extends Message

case class SlotOrder(slot: Int, reads: Seq[BlockRange], broadcast: Option[Int]) extends Message

case class SlotPieces(slot: Int, numbers: Seq[Int]) extends Message

case class WantedColumn(name: String, shape: String) extends Message

case class ReaderOrder(slot: Int, input: Option[Int], table: Int, columns: Seq[WantedColumn]) extends Message

case class FileRange(table: Int, path: String, start: Long, end: Long) extends Message

case class TaskOrder(fragment: Int, files: String, slots: Seq[SlotOrder], pieces: Seq[SlotPieces], ranges: Seq[FileRange]) extends Message

case class StageOrder(
    id: Int,
    input: Option[Int],
    partitions: Int,
    fragments: Seq[String],
    tasks: Seq[TaskOrder],
    repeatable: Boolean,
    inlineBytes: Int,
    isLast: Boolean,
    isQuick: Boolean,
    readers: Seq[ReaderOrder],
    redo: Option[String])
  extends Message

case class InputOutcome(rows: Long, bytes: Long) extends Message

case class StageOutput(stage: Int, outcomes: Seq[String], bytes: Seq[Long]) extends Message

case class Advance(run: String, written: Seq[StageOutput]) extends Message

case class Redo(run: String, stage: Int, failed: Seq[Int], reason: String, tables: Seq[Int], forgiving: Seq[Int]) extends Message

case class SparksRange(path: String, size: Long, start: Long, end: Long, snaps: Boolean) extends Message

case class SlotRanges(slot: Int, table: Int, columns: Seq[WantedColumn], ranges: Seq[SparksRange]) extends Message

case class RedoneTask(task: Int, fragment: Option[String], files: String, reads: Seq[SlotRanges]) extends Message

case class RedoOrder(tasks: Seq[RedoneTask]) extends Message

case class Abandon(run: String) extends Message

case class Metric(key: String, value: Long) extends Message

case class RunResult(
    stage: Int,
    partitions: Seq[Seq[BlockRange]],
    notes: Seq[String],
    metrics: Seq[Metric],
    sparkExpressions: Seq[String],
    bytes: Long,
    wantsCopy: Boolean,
    isSmall: Boolean)
  extends Message

case class Step(stages: Seq[StageOrder], result: Option[RunResult]) extends Message
