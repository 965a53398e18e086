package org.apache.spark.sql.execution.stoker

import java.lang.StackWalker.Option.RETAIN_CLASS_REFERENCE

import org.apache.spark.sql.catalyst.expressions.{Expression, ScalaUDF}
import org.apache.spark.sql.execution.{DeserializeToObjectExec, SparkPlan}

/** What makes an operator's result depend on Spark's partitions and row order, or on chance. */
object Chance {
  private val Seeded = "org.apache.spark.ml.param.shared.HasSeed"
  /** Their functions depend on their arguments alone. MLlib marks them only so that Spark does not move or copy them. */
  private val OnlyMarked = Seq("StringIndexerModel", "VectorAssembler", "VectorSizeHint").map(name => s"org.apache.spark.ml.feature.$name$$")

  /** The names of such functions, or of the algorithm that will draw from the operator's RDD. */
  def of(plan: SparkPlan): Seq[String] = {
    val functions = plan.expressions.filterNot(_.deterministic).map(unmarked).flatMap(in)
    (if (plan.isInstanceOf[DeserializeToObjectExec]) functions ++ seededCaller else functions).distinct
  }

  private def unmarked(e: Expression): Expression = e.transformUp {
    case udf: ScalaUDF if OnlyMarked.exists(udf.function.getClass.getName.startsWith) => udf.copy(udfDeterministic = true)
  }

  /** The innermost functions that are not deterministic. */
  private def in(e: Expression): Seq[String] =
    if (e.deterministic) Nil else Some(e.children.flatMap(in)).filter(_.nonEmpty).getOrElse(Seq(ExpressionExport.titleOf(e)))

  /** An algorithm of MLlib that takes a seed samples each partition by its number. Only the caller tells of it. */
  private def seededCaller: Option[String] = {
    def isSeeded(owner: Class[_]): Boolean =
      owner != null && (owner.getName == Seeded || owner.getInterfaces.exists(isSeeded) || isSeeded(owner.getSuperclass))
    val callers = StackWalker.getInstance(RETAIN_CLASS_REFERENCE)
    Option(callers.walk[Class[_]](_.map[Class[_]](_.getDeclaringClass).filter(isSeeded(_)).findFirst.orElse(null))).map(_.getSimpleName)
  }
}
