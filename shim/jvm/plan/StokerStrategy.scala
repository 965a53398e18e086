package org.apache.spark.sql.execution.stoker

import java.io.IOException

import scala.util.Try

import org.apache.spark.sql.SaveMode
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, ReturnAnswer}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{SparkPlan, SparkPlanner, SparkStrategy}
import org.apache.spark.sql.execution.adaptive.LogicalQueryStage
import org.apache.spark.sql.execution.command.DataWritingCommandExec
import org.apache.spark.sql.execution.datasources.InsertIntoHadoopFsRelationCommand
import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.sql.internal.SQLConf

/**
 * Catches each whole query: lets Spark plan it, shows the physical plan to the planner process, and replaces the
 * regions that it names. At this point there are no exchanges yet, with adaptive execution on or off.
 */
class StokerStrategy(sparkPlanner: () => SparkPlanner) extends SparkStrategy {
  import StokerStrategy._

  override def apply(plan: LogicalPlan): Seq[SparkPlan] = (plan, Driver.active) match {
    case (ReturnAnswer(root), Some(driver)) if planning.get == null && wanted(root, driver) =>
      val caching = Caches.isFilledBy(root)
      val stock = planStock(root)
      EventLogs.announce(driver.spark, root)
      val chosen = driver.givenUp.fold(offloaded(stock, caching, driver))(Reports.explainAll(stock, _))
      if (driver.spark.isEventLogEnabled) EventLogs.post(driver.spark, "stayed", Reports.reasonsIn(chosen))
      Seq(if (root.exists(_.isInstanceOf[LogicalQueryStage])) DynamicPruning.givenBack(chosen) else chosen)
    // Delta also asks while Spark plans another query.
    case (ReturnAnswer(root), Some(_)) if (planning.get ne root) && isEnabled(SQLConf.get) && DeltaStateExec.fits(root) =>
      Seq(DeltaStateExec(planStock(root))(root))
    case _ => Nil
  }

  private def wanted(root: LogicalPlan, driver: Driver): Boolean = {
    // Adaptive execution plans a query again after each stage. If nothing left to run was native, nothing will be.
    def settled = root.exists(_.isInstanceOf[LogicalQueryStage]) && !root.exists(_.getTagValue(Offloaded).isDefined)
    isEnabled(SQLConf.get) && driver.spark.getLocalProperty(Rerunning) == null && root.getTagValue(KeptOnSpark).isEmpty &&
      !root.isStreaming && !settled && !DynamicPruning.isPlanning(root) && !DeltaLogs.isQuery(root)
  }

  def planStock(root: LogicalPlan): SparkPlan = {
    val outer = planning.get
    planning.set(root)
    try DeltaVectorScans.within(sparkPlanner(), root).plan(ReturnAnswer(root)).next()
    finally planning.set(outer)
  }

  private def offloaded(stock: SparkPlan, caching: Boolean, driver: Driver): SparkPlan =
    try {
      // A query with no region keeps every call of Spark's plan.
      val fewerCalls = RepeatedCalls.dropped(stock)
      val chosen = consult(fewerCalls, caching, driver)
      if ((chosen eq fewerCalls) && (chosen ne stock)) consult(stock, caching, driver) else chosen
    } catch {
      case error: Throwable if Failures.isCancellation(driver.spark, error) && !driver.spark.isStopped => throw error
      case error: StartFailure =>
        driver.giveUp(error.getMessage)
        Reports.explainAll(stock, error.getMessage)
      case error @ (_: IOException | _: PlanExport.TooLarge) => Reports.explainAll(stock, error.getMessage)
      case _: StackOverflowError => Reports.explainAll(stock, "the plan nests too deeply")
      case Survivable(error) =>
        val bug = Failures.bug(error)
        driver.warn(s"Stoker left a query on Spark (${bug.getMessage}). Please report it.", bug)
        Reports.explainAll(stock, bug.getMessage)
    }

  def consult(stock: SparkPlan, caching: Boolean, driver: Driver): SparkPlan = {
    val planner = driver.planner
    val exported = new PlanExport(planner.operators, planStock, driver.functions)
    exported.add(stock)
    val session = factsOf(driver, planner, exported.zones, caching)
    val server = Some(exported.tables.toList).filter(_.exists(_.isRemote)).map { tables =>
      new SourceServer(Served(NativeTable.sources(tables), new SparkCalls(Map.empty, SQLConf.get)))
    }
    val answer =
      try planner.await[Choice](planner.send(PlanRequest(exported.nodes.toVector, session, server.map(_.endpoint))), server)
      finally server.foreach(_.close())
    answer.left.foreach(_.warning.foreach(driver.warn(_)))
    val choice = answer.fold(refusal => Choice(Nil, exported.plans.indices.map(Reason(_, refusal.reason)), Nil), identity)
    choice.reasons.foreach(reason => Reports.explain(exported.plans(reason.node), reason.text))
    val kept = choice.keptSubqueries.toSet
    exported.subqueries.values.collect { case (logical, node) if kept(node) => logical.setTagValue(KeptOnSpark, ()) }

    val regions = choice.regions.map(region => region.root -> region).toMap
    if (regions.isEmpty) DynamicPruning.broadcastQueries(stock).foreach(_.setTagValue(KeptOnSpark, ()))
    if (regions.nonEmpty) ArrowRows.fault.foreach(reason => throw new StartFailure(reason))
    val scans = exported.scans.values.toList
    def above(plan: SparkPlan, wrapper: SparkPlan) = {
      wrapper.copyTagsFrom(plan)
      wrapper
    }
    def direct(scan: SparkPlan, root: SparkPlan) = if (Caches.isScan(scan)) Caches.hidden(scan) else DynamicPruning.kept(scan, root)
    def rebuilt(node: Int): SparkPlan = {
      val plan = exported.plans(node)
      val children = exported.nodes(node).children
      val writes = !plan.isInstanceOf[DeltaFilesExec] && children.flatMap(regions.get).exists(_.write.isDefined)
      def kept = if (children.isEmpty) plan else PythonOperators.overGroups(plan.withNewChildren(children.map(rebuilt)))
      def committing = exported.icebergWrites.get(node).fold(above(plan, StokerWriteExec(kept)))(_.over(rebuilt(children.head)))
      regions.get(node).fold(if (writes) committing else kept) { region =>
        val tables = region.tables.map(exported.scans)
        region.tables.map(exported.plans).foreach(DynamicPruning.take)
        val calls = region.calls.map(order => order.key -> SparkCall.bind(order, exported.expression)).toMap
        val counters = region.counters.map(number => number -> exported.expression(number)).toMap
        val details = new Region(region, session, plan, region.inputs.map(exported.plans), tables, scans, calls, counters)
        val ordering = if (region.ordered) plan.outputOrdering else Nil
        plan.logicalLink.foreach(_.setTagValue(Offloaded, ()))
        // A scan whose filters the region took would inherit the region's logical plan, and lose its own reason and size.
        details.inputs.foreach(input => input.logicalLink.foreach(input.setTagValue(SparkPlan.LOGICAL_PLAN_TAG, _)))
        val inputs = region.inputs.map(n => if (exported.nodes(n).rereadable) direct(exported.plans(n), plan) else rebuilt(n))
        if (region.fills) above(plan, StokerFillExec(details, plan))
        else above(plan, StokerExec(plan.output, ordering, PythonOperators.feeding(region, inputs) ++ Counters.standIn(details), details, (plan eq stock) || region.write.isDefined))
      }
    }
    if (regions.isEmpty) stock
    else rebuilt(exported.plans.size - 1) match {
      case root @ DataWritingCommandExec(command: InsertIntoHadoopFsRelationCommand, _) =>
        above(root, StokerCommandExec(root, command.mode == SaveMode.Overwrite && !command.ifPartitionNotExists))
      case root => root
    }
  }

  private def factsOf(driver: Driver, planner: Planner, zones: Zones, caching: Boolean): SessionFacts = {
    val conf = SQLConf.get
    zones.note(conf.sessionLocalTimeZone)
    val named = planner.settings.filter(key => conf.contains(key) || SQLConf.containsConfigKey(key)).flatMap(key => Try(key -> conf.getConfString(key)).toOption)
    val prefixed = conf.getAllConfs.filter { case (key, value) =>
      planner.settingPrefixes.exists(key.startsWith) && !isLegacyAtDefault(key, value)
    }
    SessionFacts(prefixed ++ named, zones.changes, driver.spark.version, Runtime.version.feature, caching, driver.spark.isLocal)
  }
}

object StokerStrategy {
  /** A local property, which Spark hands on to the threads that run subqueries. */
  val Rerunning = "stoker.rerunning"

  def isEnabled(conf: SQLConf): Boolean = !conf.getConfString("spark.stoker.enabled", "true").trim.equalsIgnoreCase("false")

  /** Such a switch changes nothing, so the planner need not know it. */
  private def isLegacyAtDefault(key: String, value: String): Boolean =
    key.startsWith("spark.sql.legacy.") && Try(new SQLConf().getConfString(key).equalsIgnoreCase(value.trim)).getOrElse(false)

  /** The query that Spark is planning on this thread, for Stoker. */
  private val planning = new ThreadLocal[LogicalPlan]
  private val Offloaded = TreeNodeTag[Unit]("stoker.offloaded")
  private val KeptOnSpark = TreeNodeTag[Unit]("stoker.keptOnSpark")
}
