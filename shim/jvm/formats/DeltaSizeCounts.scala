package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.encoders.ExpressionEncoder
import org.apache.spark.sql.catalyst.expressions.{Expression, If, IsNull, Literal, ScalaUDF}
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan}
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.internal.SQLConf

/**
 * As Delta chooses a scan's files, three UDFs add up their sizes. Spark would analyse and compile an encoder for each
 * argument, which is a third of the whole cost. Booleans and longs need none.
 */
object DeltaSizeCounts extends Rule[LogicalPlan] {
  private val Plain = Set[Class[_]](classOf[Boolean], classOf[Long], classOf[java.lang.Boolean], classOf[java.lang.Long])

  override def apply(plan: LogicalPlan): LogicalPlan = plan match {
    case filter: Filter if filter.resolved && DeltaStateExec.fits(filter) && StokerStrategy.isEnabled(SQLConf.get) =>
      filter.transformExpressionsUp { case udf: ScalaUDF if (udf.outputEncoder +: udf.inputEncoders).forall(isPlain) => withoutEncoders(udf) }
    case _ => plan
  }

  private def isPlain(encoder: Option[ExpressionEncoder[_]]) = encoder.exists(own => Plain(own.clsTag.runtimeClass))

  /** It is by the encoders that Spark knows to keep NULL from a primitive parameter. */
  private def withoutEncoders(udf: ScalaUDF): Expression = {
    val primitives = udf.children.zip(udf.inputPrimitives).collect { case (argument, true) => argument }
    primitives.foldLeft[Expression](udf.copy(inputEncoders = Nil, outputEncoder = None)) { (call, argument) =>
      If(IsNull(argument), Literal(null, udf.dataType), call)
    }
  }
}
