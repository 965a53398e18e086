package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{ColumnarToRowExec, FilterExec, InputAdapter, ProjectExec, SparkPlan, WholeStageCodegenExec}
import org.apache.spark.sql.execution.python.{EvalPythonExec, MapInBatchExec}
import org.apache.spark.sql.types.BinaryType

/** Joins Spark's own operators for Python functions to the regions around them. */
object PythonOperators {
  private val Attached = TreeNodeTag[Unit]("stoker.attached")

  /** The region whose rows this prepared operator only hands on. */
  def regionIn(plan: SparkPlan): Option[StokerExec] = plan match {
    case native: StokerExec => Some(native)
    case _: WholeStageCodegenExec | _: ColumnarToRowExec | _: InputAdapter => regionIn(plan.children.head)
    case _ => None
  }

  def resultOf(native: StokerExec): Either[SparkPlan, NativeRows] =
    native.region.reserved.getOrElse(new RegionRun(native, forPython = true)).result

  private def like(original: SparkPlan)(plan: SparkPlan): SparkPlan = {
    original.logicalLink.foreach(plan.setTagValue(SparkPlan.LOGICAL_PLAN_TAG, _))
    plan
  }

  private def attached(plan: SparkPlan): SparkPlan = {
    plan.setTagValue(Attached, ())
    plan
  }

  /** The inputs of a region. Those of Python's give just the columns that it reads. */
  def feeding(region: RegionDescription, inputs: Seq[SparkPlan]): Seq[SparkPlan] = inputs.zipWithIndex.map { case (input, place) =>
    region.pythonInputs.find(_.input == place).fold(input)(own => inArrow(input, AttributeSet(own.columns.map(input.output))))
  }

  private def isStorable(plan: SparkPlan): Boolean =
    !plan.output.exists(column => Values.ofType(column.dataType).findValuesAsText("kind").contains("other"))

  /** Whether it is a scalar UDF's operator, under any filters and projections. */
  def passesArrow(plan: SparkPlan): Boolean = (plan match {
    case _: FilterExec | _: ProjectExec => passesArrow(plan.children.head)
    case _ => plan.isInstanceOf[EvalPythonExec]
  }) && plan.expressions.forall(_.deterministic) && isStorable(plan.children.head)

  /** An operator that gives at least the `wanted` columns. */
  private def inArrow(plan: SparkPlan, wanted: AttributeSet): SparkPlan = {
    def passed = plan.children.head.output.filter(wanted.contains)
    def source(read: Seq[Expression]) = inArrow(plan.children.head, wanted ++ AttributeSet(read.flatMap(_.references)))
    plan match {
      case _: MapInBatchExec => attached(plan)
      case _ if !passesArrow(plan) => plan
      case FilterExec(condition, _) => like(plan)(StokerFilterExec(condition, passed, source(Seq(condition))))
      case ProjectExec(columns, _) =>
        val computed = columns.filterNot(_.isInstanceOf[Attribute])
        like(plan)(StokerProjectExec(passed, computed, source(computed)))
      case _ =>
        val read = plan.children.head.output.filter(plan.references.contains)
        val arguments = like(plan)(StokerArgumentsExec(read, passed, AttributeReference("parcel", BinaryType)(), source(read)))
        like(plan)(StokerResultsExec(attached(plan.withNewChildren(Seq(arguments)))))
    }
  }

  /** One of Spark's operators, with its new children. */
  def overGroups(plan: SparkPlan): SparkPlan =
    if (!plan.children.exists(regionIn(_).exists(_.region.description.groups.isDefined))) plan
    else like(plan)(StokerGroupsExec(plan.output, plan, plan.children))

  private def functionsIn(plan: SparkPlan): Seq[String] =
    plan.expressions.flatMap(_.collect { case call: PythonFuncExpression => call.name }).distinct

  /** For reports on an operator that is joined to a region: Spark's name for it, and what Spark's code computes. */
  def described(plan: SparkPlan): Option[(String, Seq[String])] = plan match {
    case groups: StokerGroupsExec => Some(Reports.nameOf(groups.operator) -> functionsIn(groups.operator))
    case filter: StokerFilterExec => Some("Filter" -> Seq(ExpressionExport.titleOf(filter.condition)))
    case project: StokerProjectExec =>
      Some("Project" -> project.computed.flatMap(_.children).filter(_.children.nonEmpty).map(ExpressionExport.titleOf).distinct)
    case _ => plan.getTagValue(Attached).map(_ => Reports.nameOf(plan) -> functionsIn(plan))
  }
}
