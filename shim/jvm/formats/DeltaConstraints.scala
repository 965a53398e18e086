package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.expressions.{Alias, Attribute, Expression, IsNotNull}
import org.apache.spark.sql.catalyst.trees.TreePattern.{CURRENT_LIKE, PLAN_EXPRESSION}
import org.apache.spark.sql.execution.{ProjectExec, SparkPlan}
import org.apache.spark.sql.execution.stoker.Reflection._

/** What Delta's checker demands of each row: NOT NULL, CHECK, generated columns, lengths of text and `replaceWhere`. */
object DeltaConstraints {
  val Checker: String = DeltaCalls.Package + "constraints.DeltaInvariantCheckerExec"
  private val Check = DeltaCalls.Package + "constraints.CheckDeltaInvariant"
  private val Kinds = DeltaCalls.Package + "constraints.Constraints$"

  /** Conditions over the columns of `query`, each of which has to be true. */
  def of(checker: SparkPlan, query: SparkPlan): Either[String, Seq[Expression]] = {
    // With constraints, Delta first makes empty partition values NULL.
    val computed = checker.children.collect { case project: ProjectExec => project.projectList }.flatten
      .collect { case alias: Alias => alias.exprId -> alias.child }.toMap
    val conditions = checksOf(checker).map { check =>
      val value = check.call[Expression]("child").transformUp { case column: Attribute => computed.getOrElse(column.exprId, column) }
      Some(check.call[AnyRef]("constraint").className.stripPrefix(Kinds)).collect {
        case "NotNull" => IsNotNull(value)
        case "Check" => value
      }
    }
    val known = conditions.flatten
    if (known.size < conditions.size || !known.forall(_.references.subsetOf(query.outputSet))) Left("a constraint of an unknown kind")
    else if (known.exists(c => !c.deterministic || c.containsAnyPattern(CURRENT_LIKE, PLAN_EXPRESSION))) Left("a constraint that depends on more than its row")
    else Right(known)
  }

  /** Delta 3 resolves them only when the checker runs. */
  private def checksOf(checker: SparkPlan): Seq[Expression] = {
    val constraints = checker.call[Seq[AnyRef]]("constraints")
    if (constraints.forall(_.className == Check)) constraints.map(_.asInstanceOf[Expression])
    else callStatic[Seq[Expression]](checker.getClass, "buildInvariantChecks", checker.output, constraints, checker.session)
  }
}
