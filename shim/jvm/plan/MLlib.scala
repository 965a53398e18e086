package org.apache.spark.sql.execution.stoker

import java.lang.StackWalker.Option.RETAIN_CLASS_REFERENCE
import java.lang.StackWalker.StackFrame

import org.apache.spark.sql.catalyst.expressions.{Expression, ScalaUDF}
import org.apache.spark.sql.execution.{DeserializeToObjectExec, SparkPlan}
import org.apache.spark.sql.execution.python.MapInBatchExec

/** Most algorithms sample, sketch or bin each partition by itself. No plan shows that, so the caller has to tell. */
object MLlib {
  private val Package = "org.apache.spark.ml."
  private val Params = s"${Package}param.Params"
  private val Quantiles = "org.apache.spark.sql.execution.stat.StatFunctions$"

  /** Their functions depend on their arguments alone. MLlib marks them only so that Spark does not move or copy them. */
  private val OnlyMarked = Seq("StringIndexerModel", "VectorAssembler", "VectorSizeHint").map(name => s"${Package}feature.$name$$")

  /** How the names begin of the classes that only count, add up or call others. */
  private val Indifferent = Seq(
    "" -> "Estimator Pipeline Predictor Transformer util.",
    "feature." -> "Imputer MaxAbsScaler MinMaxScaler OneHotEncoder StandardScaler StringIndexer VectorAssembler",
    "classification." -> "BinaryLogisticRegression ClassificationSummary Classifier LogisticRegression NaiveBayes",
    "regression." -> "GeneralizedLinearRegression LinearRegression",
    "evaluation." -> "Evaluator MulticlassClassificationEvaluator RegressionEvaluator"
  ).flatMap { case (part, names) => names.split(' ').map(Package + part + _) }

  /** MLlib's own classes, and the estimators, models and evaluators of others. */
  private val isAlgorithm: ClassValue[Boolean] = new ClassValue[Boolean] {
    override def computeValue(own: Class[_]): Boolean = own.getName.startsWith(Package) || hasParams(own)
  }

  private def hasParams(own: Class[_]): Boolean =
    own != null && (own.getName == Params || own.getInterfaces.exists(hasParams) || hasParams(own.getSuperclass))

  def isOnlyMarked(e: Expression): Boolean = e match {
    case udf: ScalaUDF => OnlyMarked.exists(udf.function.getClass.getName.startsWith)
    case _ => false
  }

  /** What reads the query that is being planned, if its result may follow the partitions. */
  def readerOf(query: SparkPlan): Option[String] = {
    val frames = StackWalker.getInstance(RETAIN_CLASS_REFERENCE).walk[Array[AnyRef]](_.toArray).toList.asInstanceOf[List[StackFrame]]
    val algorithms = frames.filter(frame => isAlgorithm.get(frame.getDeclaringClass)).map(_.getClassName)
    if (algorithms.isEmpty) Some("a reader of MLlib's features").filter(_ => handsOverFeatures(query, frames))
    else if (frames.exists(_.getClassName == Quantiles)) Some("approxQuantile")
    else algorithms.find(name => !Indifferent.exists(name.startsWith)).map(_.split('.').last.takeWhile(_ != '$'))
  }

  /** An algorithm that is written in Python is not among the callers. It takes its features as an RDD or in batches. */
  private def handsOverFeatures(query: SparkPlan, frames: Seq[StackFrame]): Boolean = {
    def hasFeatures(plan: SparkPlan) = plan.exists(_.expressions.exists(e => !e.deterministic && e.exists(isOnlyMarked)))
    hasFeatures(query) && (frames.exists(_.getMethodName == "javaToPython") || query.exists {
      case reader @ (_: DeserializeToObjectExec | _: MapInBatchExec) => hasFeatures(reader)
      case _ => false
    })
  }
}
