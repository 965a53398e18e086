package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.{AggregateExpression, Count, Max, Min, Sum}
import org.apache.spark.sql.execution.datasources.{WriteJobStatsTracker, WriteTaskStats, WriteTaskStatsTracker}
import org.apache.spark.sql.execution.stoker.Reflection._
import org.apache.spark.sql.types._

/**
 * Delta's trackers hold a row of aggregates for each file, and make its statistics from that row when the file ends.
 * Here the row is filled with the encoder's exact figures. So what is cut short, left out or renamed is Delta's choice.
 */
object DeltaStatistics {
  private val Trackers = Set("stats.DeltaJobStatisticsTracker", "DeltaIdentityColumnStatsTracker").map(DeltaCalls.Package + _)

  /** `path` has the place of a written column, and then that in each struct. */
  case class Field(path: List[Int], dataType: DataType)

  sealed abstract class Figure(val measured: Option[Field]) extends Serializable
  case object Rows extends Figure(None)
  case class Nulls(field: Field) extends Figure(Some(field))
  case class Least(field: Field) extends Figure(Some(field))
  case class Greatest(field: Field) extends Figure(Some(field))

  /** What the tracker's row holds, if it is one of Delta's and all of that is known. */
  def figuresOf(tracker: WriteJobStatsTracker, written: Seq[Attribute]): Option[List[Figure]] =
    if (!Trackers(tracker.className)) None
    else {
      val columns = tracker.call[Seq[Attribute]]("dataCols")
      val figures = tracker.call[Expression]("statsColExpr").collect { case call: AggregateExpression => figureOf(call, columns) }
      val fits = written.map(a => (a.name, a.dataType)).startsWith(columns.map(a => (a.name, a.dataType)))
      if (fits && figures.forall(_.isDefined)) Some(figures.flatten.toList) else None
    }

  private def figureOf(call: AggregateExpression, columns: Seq[Attribute]): Option[Figure] = {
    def pathOf(value: Expression): Option[List[Int]] = value match {
      case column: Attribute => Some(List(columns.indexWhere(_.exprId == column.exprId))).filter(_.head >= 0)
      case part: GetStructField => pathOf(part.child).map(_ :+ part.ordinal)
      case _ => None
    }
    def field(value: Expression) = pathOf(value).map(Field(_, value.dataType))
    def ordered(value: Expression) = field(value).filter(_.dataType.isInstanceOf[AtomicType])
    val isPlain = !call.isDistinct && call.filter.isEmpty && call.aggregateFunction.aggBufferAttributes.size == 1
    Some(call.aggregateFunction).filter(_ => isPlain).flatMap {
      case count: Count if count.children == Seq(Literal(1)) => Some(Rows)
      case min: Min => ordered(min.child).map(Least(_))
      case max: Max => ordered(max.child).map(Greatest(_))
      case sum: Sum => sum.child match {
        case CaseWhen(Seq((IsNull(value), IntegerLiteral(1))), Some(IntegerLiteral(0))) => field(value).map(Nulls(_))
        case _ => None
      }
      case _ => None
    }
  }

  /** Stands for `stock` in a job that copies encoded files, of which `fields` were measured. */
  class Tracker(stock: WriteJobStatsTracker, figures: List[Figure], fields: List[Field]) extends WriteJobStatsTracker {
    override def processStats(stats: Seq[WriteTaskStats], time: Long): Unit = stock.processStats(stats, time)

    override def newTaskInstance(): WriteTaskStatsTracker = new WriteTaskStatsTracker {
      private val task = stock.newTaskInstance()
      private val rows = task.field[scala.collection.Map[String, InternalRow]]("submittedFiles")

      override def newPartition(values: InternalRow): Unit = task.newPartition(values)
      override def newFile(path: String): Unit = task.newFile(path)
      override def closeFile(path: String): Unit = task.closeFile(path)
      override def getFinalStats(time: Long): WriteTaskStats = task.getFinalStats(time)

      override def newRow(path: String, header: InternalRow): Unit = {
        val (row, file) = (rows(path), EncodedFiles.current)
        require(row.numFields == figures.size)
        val measured = fields.zip(file.statistics).toMap
        figures.zipWithIndex.foreach { case (figure, place) => row.update(place, valueOf(figure, file.rows, measured)) }
      }
    }
  }

  /** To Spark, NaN is the greatest of numbers. */
  private def valueOf(figure: Figure, rows: Long, measured: Map[Field, FieldStatistics]): Any = {
    def nan(field: Field): Option[Any] =
      if (measured(field).nans == 0) None else if (field.dataType == FloatType) Some[Any](Float.NaN) else Some[Any](Double.NaN)
    figure match {
      case Rows => rows
      case Nulls(field) => measured(field).nulls
      case Least(field) => Option(measured(field).least).orElse(nan(field)).getOrElse(null)
      case Greatest(field) => nan(field).getOrElse(measured(field).greatest)
    }
  }
}
