package org.apache.spark.sql.execution.stoker

import scala.collection.mutable

import com.fasterxml.jackson.databind.JsonNode

import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression, Literal, ScalarSubquery}
import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, Join, LogicalPlan}
import org.apache.spark.sql.catalyst.plans.physical.{HashPartitioning, Partitioning, RangePartitioning}
import org.apache.spark.sql.execution.{FileSourceScanExec, LocalTableScanExec, ProjectExec, RangeExec, SparkPlan}
import org.apache.spark.sql.execution.adaptive.{BroadcastQueryStageExec, LogicalQueryStage, ShuffleQueryStageExec}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.command.DataWritingCommandExec
import org.apache.spark.sql.execution.datasources.InsertIntoHadoopFsRelationCommand
import org.apache.spark.sql.execution.datasources.v2.BatchScanExec
import org.apache.spark.sql.execution.exchange.{ShuffleExchangeExec, ShuffleExchangeLike}
import org.apache.spark.sql.execution.joins.BaseJoinExec

/** A physical plan as a flat list of nodes, children first. `operators` are the plan classes whose fields are wanted. */
class PlanExport(operators: Set[String], planSubquery: LogicalPlan => SparkPlan, functions: UserFunctions) {
  import PlanExport._

  val plans = mutable.ArrayBuffer.empty[SparkPlan]
  val nodes = mutable.ArrayBuffer.empty[PlanNode]
  val subqueries = mutable.Map.empty[Long, (LogicalPlan, Int)]
  val zones = new Zones
  /** By the numbers of their commands' nodes. */
  val icebergWrites = mutable.Map.empty[Int, IcebergWrite]
  /** A scan of each table, by the table's number. */
  val tables = mutable.ArrayBuffer.empty[NativeTable]
  /** Every scan, by the number of its node. */
  val scans = mutable.LinkedHashMap.empty[Int, NativeTable]
  private val numbers = mutable.Map.empty[Any, Int]
  private var budget = MaxSize
  private val parts = new ExpressionExport(functions, zones, () => spend(tooDeep = false), subquery)

  def expression(number: Int): Expression = parts.expressions(number)

  /** Returns the node's number. */
  def add(plan: SparkPlan, depth: Int = 0): Int = {
    spend(depth > MaxDepth)
    val link = plan.getTagValue(SparkPlan.LOGICAL_PLAN_TAG)
    val staged = link.exists(_.isInstanceOf[LogicalQueryStage])
    val wanted = Some(plan).filter(_ => !staged && operators(plan.getClass.getName))
    val stored = Some(plan).filterNot(_ => staged).flatMap(Caches.statistics)
    val statistics = stored.orElse(plan.logicalLink.filter(_ => staged || plan.children.isEmpty).map(_.stats))
    val found = wanted.flatMap(NativeTable.of)
    val table = found.flatMap(_.toOption)
    val icebergWrite = IcebergWrite.of(plan)
    val node = PlanNode(
      kind = if (staged) "stage" else plan.getClass.getName,
      name = Reports.nameOf(plan),
      children = if (staged) Nil else plan.children.map(add(_, depth + 1)).toList,
      output = plan.output.map(a => OutputColumn(a.exprId.id, a.name, Values.ofType(a.dataType))),
      startsGroup = link.isDefined,
      broadcast = plan.isInstanceOf[BroadcastQueryStageExec],
      chance = Chance.of(plan, isLast = depth == 0),
      estimatedBytes = DriverTables.arrowBytes(plan).orElse(statistics.map(_.sizeInBytes.min(Long.MaxValue).toLong)),
      setFields = wanted.toList.flatMap(ExpressionExport.setFields),
      fields = plan match {
        case stage: ShuffleQueryStageExec => shuffleFields(stage.outputPartitioning, stage.shuffle)
        // Its filters are applied as its files are listed.
        case scan: BatchScanExec =>
          Json.obj("filters" -> parts.field(scan.runtimeFilters.map(_ => Literal.TrueLiteral)), "objection" -> found.flatMap(_.left.toOption))
        case _ => wanted.fold[JsonNode](Json.obj())(fieldsOf(_, link))
      },
      table = table.map(own => own.describe(numbers.getOrElseUpdate(own.identity, (tables += own).size - 1))),
      write = wanted.collect {
        case files: DeltaFilesExec => files.job.facts
        case DataWritingCommandExec(command: InsertIntoHadoopFsRelationCommand, _) =>
          Writes.describe(command, plan, FileTable.among(tables.toList).flatMap(_.relation.location.rootPaths))
            .copy(lines = WrittenLine.describe(command, plan, parts, zones), orc = OrcWrites.describe(command, plan))
      },
      icebergWrite = icebergWrite.map(IcebergWrite.describe(_, parts.field)),
      rereadable = !staged && Readers.isRereadable(plan),
      columnar = !staged && plan.children.isEmpty && (plan.supportsColumnar || DriverTables.isScan(plan)),
      cached = !staged && Caches.isArrow(plan),
      passesArrow = !staged && PythonOperators.passesArrow(plan),
      rows = stored.flatMap(_.rowCount).map(_.min(Long.MaxValue).toLong))
    table.foreach(scans(plans.size) = _)
    icebergWrite.foreach(_.foreach(icebergWrites(plans.size) = _))
    plans += plan
    nodes += node
    plans.size - 1
  }

  private def spend(tooDeep: Boolean): Unit = {
    budget -= 1
    if (tooDeep) throw new TooLarge(s"the plan nests deeper than $MaxDepth operators")
    if (budget < 0) throw new TooLarge(s"the plan has more than $MaxSize operators and expressions")
  }

  private def subquery(query: ScalarSubquery): Int = {
    val id = query.exprId.id
    if (!subqueries.contains(id)) subqueries(id) = query.plan -> add(planSubquery(query.plan))
    subqueries(id)._2
  }

  private def shuffleFields(partitioning: Partitioning, shuffle: ShuffleExchangeLike): JsonNode = Json.obj(
    "partitioning" -> partitioning.getClass.getSimpleName,
    "origin" -> shuffle.shuffleOrigin.toString,
    "numPartitions" -> partitioning.numPartitions,
    "partitionId" -> Some(partitioning).collect { case hash: HashPartitioning => parts.field(hash.partitionIdExpression) },
    "keys" -> parts.field(Some(partitioning).collect { case hash: HashPartitioning => hash.expressions }.getOrElse(Nil)),
    "sortOrder" -> parts.field(Some(partitioning).collect { case range: RangePartitioning => range.ordering }.getOrElse(Nil)))

  private def fieldsOf(plan: SparkPlan, link: Option[LogicalPlan]): JsonNode = (plan, link) match {
    case (scan: FileSourceScanExec, _) => Json.obj("filters" -> parts.field(scan.partitionFilters.filter(Tables.needsSubquery)))
    case (scan: LocalTableScanExec, _) =>
      val few = scan.rows.size.toLong * scan.output.size <= MaxLocalValues
      val rows = Some(scan.rows).filter(_ => few).map(_.map(Values.ofRow(_, scan.output.map(_.dataType))))
      Json.obj("rows" -> rows, "slices" -> scan.rows.size.min(scan.session.leafNodeDefaultParallelism))
    case (files: DeltaFilesExec, _) => Json.obj("filters" -> parts.field(files.job.conditions))
    case (range: RangeExec, _) => Json.obj("range" -> Seq(range.start, range.end, range.step), "slices" -> range.numSlices)
    // Spark plans one aggregate as up to four operators. The first of them stands for the logical whole.
    case (_: BaseAggregateExec, Some(whole: Aggregate)) =>
      Json.obj("keys" -> parts.field(whole.groupingExpressions), "results" -> parts.field(whole.aggregateExpressions))
    case (DataWritingCommandExec(command: InsertIntoHadoopFsRelationCommand, _), _) if command.bucketSpec.isDefined =>
      val (number, order) = Writes.buckets(command)
      Json.obj("partitionId" -> number.map(parts.field), "bucketOrder" -> parts.field(order))
    case (_: BaseAggregateExec | _: DataWritingCommandExec, _) => Json.obj()
    case (join: BaseJoinExec, _) =>
      val hints = link.collect { case whole: Join => Seq(whole.hint.leftHint, whole.hint.rightHint) }
      val fields = parts.product(join).put("joinType", join.joinType.getClass.getSimpleName.stripSuffix("$"))
      fields.replace("hints", Json(hints.getOrElse(Nil).map(_.flatMap(_.strategy).map(_.displayName))))
      def isSmall(part: LogicalPlan) = join.conf.adaptiveExecutionEnabled && part.stats.sizeInBytes <= join.conf.autoBroadcastJoinThreshold
      fields.replace("smallSides", Json(link.collect { case whole: Join => whole.children.map(_.exists(isSmall)).toList }.getOrElse(Nil)))
      fields
    case (exchange: ShuffleExchangeExec, _) => shuffleFields(exchange.outputPartitioning, exchange)
    // Spark binds to its input's columns, where a filter may have ruled out NULL. A library's function can tell.
    case (project: ProjectExec, _) if project.projectList.exists(_.exists(!_.getClass.getName.startsWith(Catalyst))) =>
      val inputs = project.child.output.map(a => a.exprId -> a).toMap
      parts.product(project.transformExpressions { case a: Attribute => inputs.getOrElse(a.exprId, a) })
    case _ => parts.product(plan)
  }
}

object PlanExport {
  class TooLarge(message: String) extends Exception(message)

  val Catalyst = "org.apache.spark.sql.catalyst."
  private val MaxSize = 500000
  private val MaxDepth = 500
  val MaxLocalValues = 2000
}
