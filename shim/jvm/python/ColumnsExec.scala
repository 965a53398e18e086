package org.apache.spark.sql.execution.stoker

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.codegen.GeneratePredicate
import org.apache.spark.sql.execution.{FilterExec, ProjectExec, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.types.DataType

/** An operator on the way to or from a Python UDF. What it only passes on stays in Arrow's buffers. */
trait ColumnsExec extends UnaryExecNode {
  private[stoker] def columns: RDD[Columns]

  def blocks: RDD[CountedBlock] = {
    val types = ColumnsExec.typesOf(output).map(Storage.of)
    columns.mapPartitions { parts =>
      val encoder = new ArrowEncoder(types)
      parts.filter(_.rows > 0).map(part => CountedBlock(part.rows, part.block(encoder)))
    }
  }
}

private object ColumnsExec {
  def typesOf(columns: Seq[Expression]): List[DataType] = columns.map(_.dataType).toList

  def placesOf(columns: Seq[Attribute], plan: SparkPlan): List[Int] =
    columns.map(column => plan.output.indexWhere(_.exprId == column.exprId)).toList

  /** The rows of any operator that Spark has prepared. */
  def of(plan: SparkPlan): RDD[Columns] = {
    val types = typesOf(plan.output)
    def read(blocks: RDD[Array[Byte]]) = blocks.map(Columns.read(_, types))
    (plan, PythonOperators.regionIn(plan)) match {
      case (own: ColumnsExec, _) => own.columns
      case (_, Some(native)) if native.region.layout.isEmpty =>
        read(PythonOperators.resultOf(native).fold(rerun => ArrowRows.blocks(Rerun.offline(native)(rerun.execute()), types), _.blocks))
      case _ =>
        val reader = Readers.of(plan)
        read(reader.rdd.asInstanceOf[RDD[Any]].mapPartitions(reader.blocks))
    }
  }

  /** Within a task: some columns of each part, as rows. */
  def reader(places: Seq[Int], types: Seq[DataType]): Columns => Iterator[InternalRow] = {
    val (encoder, rows) = (new ArrowEncoder(types.map(Storage.of)), new ArrowRows.Reader(types))
    TaskContext.get().addTaskCompletionListener[Unit](_ => rows.close())
    part => rows.rows(part.select(places).block(encoder))
  }
}

/** A filter between two Python UDFs. Spark's code reads the columns of the condition. */
case class StokerFilterExec(condition: Expression, passed: Seq[Attribute], child: SparkPlan) extends ColumnsExec with PredicateHelper {
  override def output: Seq[Attribute] = passed
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)
  override protected def doExecute(): RDD[InternalRow] = session.withActive(ProjectExec(passed, FilterExec(condition, child)).execute())

  /** In the order of Spark's generated filter, which drops a row at the first that is false or NULL. */
  private def terms: List[Expression] = {
    val (guards, others) = splitConjunctivePredicates(condition).toList.partition {
      case IsNotNull(value) => isNullIntolerant(value)
      case _ => false
    }
    (others.flatMap(term => term.references.toList.map(IsNotNull(_)).filter(guard => guards.exists(guard.semanticEquals)) :+ term) ++ guards).distinct
  }

  override private[stoker] def columns: RDD[Columns] = executeQuery {
    val test = terms.map(term => if (term.nullable) Coalesce(Seq(term, Literal.FalseLiteral)) else term).reduceRight[Expression](And(_, _))
    val read = child.output.filter(condition.references.contains)
    val (places, kept) = (ColumnsExec.placesOf(read, child), ColumnsExec.placesOf(passed, child))
    ColumnsExec.of(child).mapPartitionsWithIndex { (partition, parts) =>
      // `Predicate.create` would compute what two terms share even for a row that an earlier one drops.
      val (rowsOf, predicate) = (ColumnsExec.reader(places, ColumnsExec.typesOf(read)), GeneratePredicate.generate(test, read))
      predicate.initialize(partition)
      parts.map { part =>
        val (rows, chosen) = (rowsOf(part), new Array[Int](part.rows))
        var (row, count) = (0, 0)
        while (rows.hasNext) {
          chosen(count) = row
          if (predicate.eval(rows.next())) count += 1
          row += 1
        }
        part.select(kept).take(java.util.Arrays.copyOf(chosen, count))
      }
    }
  }
}

/** A projection between two Python UDFs. Spark's code makes the `computed` columns. */
case class StokerProjectExec(passed: Seq[Attribute], computed: Seq[NamedExpression], child: SparkPlan) extends ColumnsExec {
  override def output: Seq[Attribute] = passed ++ computed.map(_.toAttribute)
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)
  override protected def doExecute(): RDD[InternalRow] = session.withActive(ProjectExec(passed ++ computed, child).execute())

  override private[stoker] def columns: RDD[Columns] = executeQuery {
    val (values, read) = (computed, child.output.filter(AttributeSet(computed.flatMap(_.references)).contains))
    val (places, kept) = (ColumnsExec.placesOf(read, child), ColumnsExec.placesOf(passed, child))
    if (values.isEmpty) ColumnsExec.of(child).map(_.select(kept))
    else ColumnsExec.of(child).mapPartitionsWithIndex { (partition, parts) =>
      val (rowsOf, project) = (ColumnsExec.reader(places, ColumnsExec.typesOf(read)), UnsafeProjection.create(values, read))
      val types = ColumnsExec.typesOf(values).map(Storage.of)
      val encoder = new ArrowEncoder(types)
      project.initialize(partition)
      parts.flatMap(part => part.select(kept).beside(encoder.ofRows(rowsOf(part).map(project)), types))
    }
  }
}
