package org.apache.spark.sql.execution.stoker

import java.io.NotSerializableException
import java.util.IdentityHashMap

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateFunction
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{DataType, ObjectType}
import org.apache.spark.util.{AccumulatorV2, Utils}

/** An expression that Spark's own code evaluates for a region, over a row of `parameters`. An aggregate has the `step` of a `Fold`. */
case class SparkCall(expression: Expression, parameters: List[DataType], step: Option[String])

object SparkCall {

  /** `numbered` gives the expressions of the exported plan. Each hole becomes a column of the row. */
  def bind(order: CallOrder, numbered: Int => Expression): SparkCall = {
    val places = new IdentityHashMap[Expression, Integer]
    order.holes.foreach(hole => places.put(numbered(hole.expression), hole.place))
    def bound(e: Expression): Expression =
      if (places.containsKey(e)) BoundReference(places.get(e), e.dataType, e.nullable) else e.mapChildren(bound)
    val types = order.holes.map(hole => hole.place -> numbered(hole.expression).dataType).toMap
    val value = if (order.collated) collationKey(BoundReference(0, types(0), nullable = true)) else bound(numbered(order.expression))
    SparkCall(if (value.isInstanceOf[Generator]) GeneratedRows(value) else value, List.tabulate(types.size)(types), order.step)
  }

  /** Spark 3.5 lacks the class. */
  private def collationKey(text: Expression): Expression =
    Utils.classForName[Expression](PlanExport.Catalyst + "expressions.CollationKey").getConstructor(classOf[Expression]).newInstance(text)

  /** Why this node can't be a part of a call, whatever its children are. */
  def objection(e: Expression): Option[String] = e match {
    case _: JsonTuple => None
    case _ if e.getClass.getName == PlanExport.Catalyst + "expressions.ResolvedCollation" => None // It only names a type.
    case _: Unevaluable | _: PlanExpression[_] | _: Generator if !e.isInstanceOf[AggregateFunction] => Some("has no value of its own in a row")
    case Literal(value, _: ObjectType) => ofUsersCode(value, Nil)
    case _: UserDefinedExpression => ofUsersCode(e, e.children)
    // Without a schema it derives one from the operator's input, in which a filter below may have ruled out NULL.
    case _ if e.prettyName == "to_avro" && e.productIterator.contains(None) => Some("is given no schema")
    case _ if !e.getClass.getName.startsWith(PlanExport.Catalyst) => ofUsersCode(e, e.children)
    case _ => None
  }

  /**
   * A region may skip rows, or run twice, and an accumulator would then count other rows than on Spark. The `children`
   * are judged by themselves: one may be a subquery, whose value is all that a task gets.
   */
  private def ofUsersCode(code: Any, children: Seq[Expression]): Option[String] = {
    var counts = false
    try {
      Parcels.search(code) { part =>
        counts ||= part.isInstanceOf[AccumulatorV2[_, _]]
        !part.isInstanceOf[PlanExpression[_]] && !children.exists(_ eq part)
      }
      Some("holds an accumulator").filter(_ => counts)
    } catch { case _: NotSerializableException | _: UnsupportedOperationException => Some("can't be sent to a task") }
  }
}

/** A region's calls by their keys, with the settings of its session, on their way to its tasks. */
class SparkCalls(@transient private val calls: Map[Long, SparkCall], @transient private val session: SQLConf) extends Serializable {
  private val parcels = calls.map { case (key, call) => key -> Parcels.pack(call) }
  private val settings = if (calls.isEmpty) Map.empty[String, String] else session.getAllConfs

  @transient private lazy val conf = {
    val made = new SQLConf
    settings.foreach { case (key, value) => made.settings.put(key, value) }
    made
  }

  def isEmpty: Boolean = parcels.isEmpty

  /** Expressions keep state, so each thread needs its own copy. */
  def evaluator(key: Long): Evaluator = new Evaluator(Parcels.unpack[SparkCall](parcels(key), Utils.getContextOrSparkClassLoader), conf)
}
