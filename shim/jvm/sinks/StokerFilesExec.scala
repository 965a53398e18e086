package org.apache.spark.sql.execution.stoker

import java.lang.reflect.{InvocationHandler, InvocationTargetException, Method, Modifier, Proxy}

import org.apache.commons.lang3.ClassUtils

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.connector.write.{DataWriter, DataWriterFactory, DeltaWriter, DeltaWriterFactory}
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.adaptive.AdaptiveSparkPlanHelper
import org.apache.spark.sql.execution.datasources.v2.{V2CommandExec, V2ExistingTableWriteExec}

/** Hands a task's blocks of encoded files to a table's own writer, which then commits or aborts them as its own. */
trait TableSink extends Serializable {
  def store(blocks: Iterator[Array[Byte]], writer: DataWriter[InternalRow]): Unit
}

/**
 * The query of one of Spark's commands that write a V2 table. Its tasks give no rows, and store a region's files
 * instead. After a rerun they give Spark's rows, which the table's writer takes as usual.
 */
case class StokerFilesExec(child: SparkPlan, @transient write: TableWrite) extends UnaryExecNode {
  def native: StokerExec = child.asInstanceOf[StokerExec]

  override def output: Seq[Attribute] = child.output
  override protected def stringArgs: Iterator[Any] = Iterator.empty
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)

  override protected def doExecute(): RDD[InternalRow] = {
    if (write.run.isEmpty) write.run = Some(native.run(restarts = true))
    write.run.get.result match {
      case Right(encoded) =>
        write.isStoring = true
        TableWrite.storing(encoded.blocks, write.sink)
      case Left(rerun) => Rerun.offline(native)(rerun.execute())
    }
  }
}

/**
 * Stands above such a command, and frees the region's blocks at the end. If the files can't be stored, the table is
 * still as it was, so the command runs again with Spark's operators.
 */
case class StokerTableCommandExec(child: SparkPlan, @transient write: TableWrite) extends V2CommandExec with UnaryExecNode {
  /** Adaptive execution drops it if it plans the query again. */
  def files: Option[StokerFilesExec] = new AdaptiveSparkPlanHelper {}.collectFirst(child) { case own: StokerFilesExec => own }

  override def output: Seq[Attribute] = child.output
  override protected def stringArgs: Iterator[Any] = Iterator.empty
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)

  override protected def run(): Seq[InternalRow] =
    try child.executeCollect().toList
    catch {
      case Failures.Survivable(error) if write.isStoring && !Failures.isCancellation(sparkContext, error) =>
        write.run.get.rerun(Failures.within(error).getOrElse(new NativeFailure("its files could not be stored")))
        TableWrite.replaced(child, child.children.head -> files.get.copy()).executeCollect().toList
    } finally write.run.foreach(_.release())
}

/** Stands between Spark's command and the table's own write. It only learns each task's writer, and when the commit begins. */
class TableWrite(val sink: TableSink) {
  @volatile private[stoker] var run: Option[RegionRun] = None
  @volatile private[stoker] var isStoring = false

  /** The command, with a region that encodes files as its query. */
  def command(stock: V2ExistingTableWriteExec, region: SparkPlan): SparkPlan = {
    val files = StokerFilesExec(region, this)
    val command = StokerTableCommandExec(TableWrite.replaced(stock, stock.query -> files, stock.write -> watched(stock.write)), this)
    files.copyTagsFrom(region)
    command.copyTagsFrom(stock)
    Reports.explain(stock, "adaptive execution has planned its query again")
    command
  }

  /** A proxy, since these interfaces gain methods with each release of Spark. */
  private def watched(stock: AnyRef): AnyRef = {
    val all = ClassUtils.getAllInterfaces(stock.getClass)
    val interfaces = Array.tabulate[Class[_]](all.size)(place => all.get(place)).filter(own => Modifier.isPublic(own.getModifiers))
    Proxy.newProxyInstance(stock.getClass.getClassLoader, interfaces, new InvocationHandler {
      override def invoke(proxy: AnyRef, method: Method, arguments: Array[AnyRef]): AnyRef = {
        def forwarded =
          try method.invoke(stock, Option(arguments).getOrElse(Array.empty[AnyRef]): _*)
          catch { case error: InvocationTargetException => throw error.getCause }
        method.getName match {
          case "equals" => Boolean.box(proxy eq arguments(0))
          case "toBatch" => watched(forwarded)
          case "createBatchWriterFactory" => TableWrite.noting(forwarded.asInstanceOf[DataWriterFactory])
          case "commit" =>
            isStoring = false
            forwarded
          case _ => forwarded
        }
      }
    })
  }
}

object TableWrite {
  /** Spark makes a task's writer before it asks for the first row, on the same thread. */
  private val writers = new ThreadLocal[DataWriter[InternalRow]]

  private[stoker] def replaced(command: SparkPlan, changes: (AnyRef, AnyRef)*): SparkPlan =
    command.makeCopy(command.productIterator.map(_.asInstanceOf[AnyRef]).map(own => changes.find(_._1 eq own).fold(own)(_._2)).toArray)

  private[stoker] def storing(encoded: RDD[Array[Byte]], sink: TableSink): RDD[InternalRow] = encoded.mapPartitions { blocks =>
    Iterator.single(blocks).flatMap { all =>
      sink.store(all, writers.get)
      Iterator.empty: Iterator[InternalRow]
    }
  }

  private def noted[W <: DataWriter[InternalRow]](writer: W): W = {
    writers.set(writer)
    TaskContext.get().addTaskCompletionListener[Unit](_ => writers.remove())
    writer
  }

  private class NotingFactory(stock: DataWriterFactory) extends DataWriterFactory {
    override def createWriter(partition: Int, task: Long): DataWriter[InternalRow] = noted(stock.createWriter(partition, task))
  }

  private class NotingDeltaFactory(stock: DeltaWriterFactory) extends DeltaWriterFactory {
    override def createWriter(partition: Int, task: Long): DeltaWriter[InternalRow] = noted(stock.createWriter(partition, task))
  }

  private def noting(stock: DataWriterFactory): DataWriterFactory = stock match {
    case deltas: DeltaWriterFactory => new NotingDeltaFactory(deltas)
    case _ => new NotingFactory(stock)
  }
}
