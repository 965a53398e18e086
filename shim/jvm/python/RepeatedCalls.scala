package org.apache.spark.sql.execution.stoker

import java.nio.charset.StandardCharsets.ISO_8859_1

import scala.util.Try

import org.apache.spark.api.python.PythonEvalType
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.{FilterExec, ProjectExec, SparkPlan}
import org.apache.spark.sql.execution.python.EvalPythonExec

/** Spark calls a Python UDF for a filter on its result, and again for the rows that pass. The first result can serve. */
object RepeatedCalls {
  private val ByRow = Set(PythonEvalType.SQL_BATCHED_UDF, PythonEvalType.SQL_ARROW_BATCHED_UDF)

  /** The same plan, if it has no such call. */
  def dropped(plan: SparkPlan): SparkPlan =
    if (!plan.exists(_.isInstanceOf[EvalPythonExec]) || isProfiled(plan)) plan
    else plan.transformUp { case top @ ProjectExec(_, again: EvalPythonExec) => once(top, again).getOrElse(top) }

  private def isProfiled(plan: SparkPlan): Boolean =
    Try(plan.conf.getConfString("spark.sql.pyspark.udf.profiler", "")).toOption.exists(Set("perf", "memory"))

  private def once(top: ProjectExec, again: EvalPythonExec): Option[SparkPlan] = filtered(again.child).flatMap { case (first, rows) =>
    val places = again.udfs.map(call => first.udfs.indexWhere(_.semanticEquals(call)))
    Some(places).filter(_.forall(_ >= 0) && again.udfs.forall(isRepeatable)).map { _ =>
      val earlier = AttributeMap(again.resultAttrs.zip(places.map(first.resultAttrs)))
      val columns = top.projectList.map {
        case own: Attribute => earlier.get(own).fold[NamedExpression](own)(Alias(_, own.name)(own.exprId, own.qualifier, Some(own.metadata)))
        case other => other.transformUp { case own: Attribute => earlier.getOrElse(own, own) }.asInstanceOf[NamedExpression]
      }
      ProjectExec(columns, rows)
    }
  }

  /** The UDFs' operator beneath some filters, and the same rows with all of its columns. */
  private def filtered(plan: SparkPlan): Option[(EvalPythonExec, SparkPlan)] = plan match {
    case first: EvalPythonExec => Some(first -> first)
    case ProjectExec(columns, child) if columns.forall(_.isInstanceOf[Attribute]) => filtered(child)
    case FilterExec(_, child) => filtered(child).map { case (first, rows) => first -> plan.withNewChildren(Seq(rows)) }
    case _ => None
  }

  /** A function of batches may answer otherwise once the filter has taken rows from them, as a z-score does. */
  private def isRepeatable(call: PythonUDF): Boolean =
    call.deterministic && call.collect { case own: PythonUDF => own }.forall(own => ByRow(own.evalType) && !mayCount(own))

  /** An accumulator is pickled as a call into its module. A broadcast may hold one, or the whole of a large function. */
  private def mayCount(call: PythonUDF): Boolean =
    !call.func.broadcastVars.isEmpty || {
      val pickle = new String(call.func.command.toArray, ISO_8859_1)
      pickle.contains("pyspark.accumulators") || pickle.contains("pyspark.core.broadcast") || pickle.contains("pyspark.broadcast")
    }
}
