package org.apache.spark.sql.execution.stoker

import org.apache.spark.SparkException
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet, SortOrder}
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, ReturnAnswer, UnaryNode}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.adaptive.{AdaptiveExecutionContext, AdaptiveSparkPlanExec, InsertAdaptiveSparkPlan}
import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.sql.execution.ui.SparkListenerSQLAdaptiveExecutionUpdate
import org.apache.spark.sql.internal.SQLConf

/** Delta plans a query before it settles how to write it. So the planning of such a query is put off. */
object DeltaWrites extends SparkStrategy {
  private val PutOff = TreeNodeTag[Unit]("stoker.putOff")

  override def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    case DeltaFiles(query, job) => Seq(DeltaFilesExec(planLater(query), job))
    case ReturnAnswer(query) if isWanted(query) && DeltaCalls.isPlanningWrite =>
      query.setTagValue(PutOff, ())
      Seq(DeltaWriteExec(query.output, query))
    case _ => Nil
  }

  private def isWanted(query: LogicalPlan) =
    Driver.active.isDefined && StokerStrategy.isEnabled(SQLConf.get) && !query.isStreaming && query.getTagValue(PutOff).isEmpty
}

/** Shows the planner a write, also whenever adaptive execution plans again. */
case class DeltaFiles(child: LogicalPlan, job: DeltaJob) extends UnaryNode {
  override def output: Seq[Attribute] = child.output
  override protected def stringArgs: Iterator[Any] = Iterator.empty
  override protected def withNewChildInternal(other: LogicalPlan): LogicalPlan = copy(child = other)
}

case class DeltaFilesExec(child: SparkPlan, @transient job: DeltaJob) extends UnaryExecNode {
  def encoder: Option[StokerExec] = Some(child).collect { case native: StokerExec if native.region.description.write.isDefined => native }

  override def output: Seq[Attribute] = child.output
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override protected def stringArgs: Iterator[Any] = Iterator.empty
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)

  override protected def doExecute(): RDD[InternalRow] = {
    require(encoder.isEmpty, "encoded files are not rows")
    child.execute()
  }
}

/**
 * The query of a Delta write. It is planned when Delta's writer has made its job, and has that plan as its child from
 * then on. Executed, it only ever gives the query's rows: encoded files go to the job, which then does not ask for them.
 */
case class DeltaWriteExec(output: Seq[Attribute], @transient query: LogicalPlan) extends SparkPlan {
  @transient @volatile private var planned: SparkPlan = _
  @transient private var rerun: Option[SparkPlan] = None
  /** The region that was to encode the files. */
  @transient @volatile var encoder: Option[StokerExec] = None

  override def children: Seq[SparkPlan] = Option(planned).toList
  override def producedAttributes: AttributeSet = outputSet
  override def outputOrdering: Seq[SortOrder] = children.flatMap(_.outputOrdering)
  override protected def stringArgs: Iterator[Any] = Iterator.empty

  override protected def withNewChildrenInternal(others: IndexedSeq[SparkPlan]): SparkPlan = {
    val other = copy()
    other.planned = others.head
    other.rerun = rerun
    other.encoder = encoder
    other
  }

  override protected def doExecute(): RDD[InternalRow] = {
    if (planned == null) adopt(physical(query))
    encoder.fold(planned.execute()) { native =>
      Rerun.offline(native)(rerun.getOrElse(native.run().rerun("its rows were asked for")).execute())
    }
  }

  /** Just before it runs its job, Delta's writer searches the plan for an operator that would write the files itself. */
  override def collectFirst[B](wanted: PartialFunction[SparkPlan, B]): Option[B] = {
    if (DeltaCalls.isSeekingWriter(wanted)) DeltaJob.calling(this).fold(leave, offer)
    super.collectFirst(wanted)
  }

  private def leave(reason: String): Unit = {
    Reports.explain(this, reason)
    if (sparkContext.isEventLogEnabled) EventLogs.post(sparkContext, "stayed", Seq(reason))
    adopt(physical(query))
  }

  private def offer(job: DeltaJob): Unit = {
    val logical = DeltaFiles(query, job)
    setTagValue(SparkPlan.LOGICAL_PLAN_TAG, logical) // It has the planner's reason.
    adopt(physical(logical) match {
      case files: DeltaFilesExec if files.encoder.isEmpty => files.child
      case files => files
    })
    val last = planned match {
      case adaptive: AdaptiveSparkPlanExec => adaptive.finalPhysicalPlan
      case plan => plan
    }
    encoder = Some(last).collect { case files: DeltaFilesExec => files.encoder }.flatten
    rerun = encoder.flatMap(write(_, job))
  }

  /** Gives Spark's plan for the rows if the files could not be made. Delta's writer then meets any error itself. */
  private def write(native: StokerExec, job: DeltaJob): Option[SparkPlan] = {
    native.region.check = () => job.expected(native)
    val run = native.run(restarts = true)
    def stored(encoded: NativeRows) =
      try Right(job.store(encoded.blocks))
      catch {
        case Survivable(error) if !Failures.isCancellation(sparkContext, error) =>
          val unknown = if (error.isInstanceOf[SparkException]) new NativeFailure("the files could not be stored") else Failures.bug(error)
          Left(run.rerun(Failures.within(error).getOrElse(unknown)))
      }
    val outcome = try run.result.flatMap(stored) finally run.dropFiles()
    outcome.foreach { results =>
      run.release()
      job.finishWith(results)
    }
    outcome.swap.toOption
  }

  private def physical(logical: LogicalPlan): SparkPlan = session.withActive(session.sessionState.planner.plan(ReturnAnswer(logical)).next())

  /** Prepares the plan as Spark would, and shows it in the UI. */
  private def adopt(plan: SparkPlan): Unit = session.withActive {
    val id = Option(sparkContext.getLocalProperty(SQLExecution.EXECUTION_ID_KEY)).map(_.toLong)
    val running = id.flatMap(number => Option(SQLExecution.getQueryExecution(number)))
    val context = AdaptiveExecutionContext(session, running.getOrElse(session.sessionState.executePlan(query)))
    val rules = QueryExecution.preparations(session, Some(InsertAdaptiveSparkPlan(context)), subquery = false)
    planned = QueryExecution.prepareForExecution(rules, plan)
    encoder = None
    for (number <- id; execution <- running) {
      val text = execution.explainString(ExplainMode.fromString(conf.uiExplainMode))
      sparkContext.listenerBus.post(SparkListenerSQLAdaptiveExecutionUpdate(number, text, SparkPlanInfo.fromSparkPlan(execution.executedPlan)))
    }
  }
}
