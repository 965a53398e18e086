package org.apache.spark.sql.execution.stoker

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.connector.write.WriterCommitMessage
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.command.DataWritingCommandExec
import org.apache.spark.sql.execution.datasources.{InsertIntoHadoopFsRelationCommand, WriteFilesExec, WriteFilesSpec}
import org.apache.spark.sql.execution.stoker.Failures.Survivable

/** Commits the files that a region has encoded. Spark's command looks for its own operator, so that is the child. */
case class StokerWriteExec(child: SparkPlan) extends UnaryExecNode {
  private def files = child.asInstanceOf[WriteFilesExec]
  def native: StokerExec = files.child.asInstanceOf[StokerExec]

  override def output: Seq[Attribute] = Nil
  override protected def stringArgs: Iterator[Any] = Iterator.empty
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)
  override protected def doExecute(): RDD[InternalRow] = child.execute()

  override protected def doExecuteWrite(spec: WriteFilesSpec): RDD[WriterCommitMessage] = {
    val run = native.run()
    val planned = native.region.description.schema.contains(Writes.schemaOf(spec.description.dataColumns))
    def bySpark(rerun: SparkPlan) = Rerun.offline(native)(files.withNewChildren(Seq(rerun)).executeWrite(spec))
    (if (planned) run.result else Left(run.rerun("the write has another schema than its plan"))) match {
      case Right(encoded) =>
        try EncodedFiles.commit(files, encoded.blocks, spec)
        catch { case Survivable(error) if !Failures.isCancellation(sparkContext, error) => bySpark(run.rerun(Failures.bug(error))) }
      case Left(rerun) => bySpark(rerun)
    }
  }
}

/**
 * Stands above a command that writes files, and frees its regions' blocks at the end.
 *
 * An overwrite begins by deleting the old files. Stock Spark has run the query's shuffles by then, so a query that
 * fails in those leaves the old files whole. Regions therefore run first too. If their blocks fail the write after
 * that, the query starts again on Spark, and begins by deleting whatever it has left.
 */
case class StokerCommandExec(child: SparkPlan, deletesFirst: Boolean) extends Restarting {
  override def first: SparkPlan = child
  override def children: Seq[SparkPlan] = Seq(again.getOrElse(child))
  override def output: Seq[Attribute] = child.output
  override protected def stringArgs: Iterator[Any] = Iterator.empty
  override protected def withNewChildrenInternal(others: IndexedSeq[SparkPlan]): SparkPlan = copy(child = others.head)

  private def command = child.asInstanceOf[DataWritingCommandExec].cmd.asInstanceOf[InsertIntoHadoopFsRelationCommand]

  private def topRegions(plan: SparkPlan): Seq[StokerExec] = plan match {
    case native: StokerExec => Seq(native)
    case _ => plan.children.flatMap(topRegions)
  }

  @transient private lazy val written: Array[InternalRow] = restartable(write())(_.executeCollect())

  private def write(): Array[InternalRow] = {
    val natives = topRegions(child)
    natives.foreach { native =>
      native.region.reserved = Some(new RegionRun(native))
      native.region.check = () => ExpectedFiles.of(command, native)
    }
    try {
      if (deletesFirst) natives.foreach(native => native.run().result.left.foreach(Rerun.shuffles(native, _)))
      child.executeCollect()
    } finally natives.foreach { native =>
      native.run().release()
      native.region.reserved = None
    }
  }

  override def executeCollect(): Array[InternalRow] = written
  override def executeToIterator(): Iterator[InternalRow] = written.iterator
  override def executeTake(n: Int): Array[InternalRow] = written.take(n)
  override def executeTail(n: Int): Array[InternalRow] = written.takeRight(n)
  override protected def doExecute(): RDD[InternalRow] = sparkContext.parallelize(written.toList, 1)
}
