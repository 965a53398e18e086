package org.apache.spark.sql.execution.stoker

import scala.collection.mutable

import org.apache.spark.sql.execution.stoker.Failures.Survivable

/**
 * Gives a stage's failed tasks another try with Spark's help: a reader for their odd files, or what the planner orders
 * in `stoker.planner.redos`. If that fails too, the region is rerun, so an error is always the one of Spark's own plan.
 */
class Retries(native: StokerExec, run: String, planner: Planner, stage: StageOrder, oddReaders: () => Map[Int, SharedReader]) {
  private val region = native.region
  private var hasReaders = false
  private var failed = Map.empty[Int, NativeFailure]
  private var ordered = Map.empty[Int, RedoneTask]
  private val scans = mutable.Map.empty[Int, SparksScan]
  private lazy val tables = region.tables.map(SparksScan.of(region, _)).zipWithIndex.collect { case (Some(scan), table) => table -> scan }.toMap

  private def needsReader(failure: NativeFailure) = failure.isInstanceOf[ReaderNeeded] && !hasReaders

  private def canRedo(failure: NativeFailure) = stage.redo.filter(_ => tables.nonEmpty).exists {
    case "task" => !failure.lasting && !failure.getMessage.startsWith("bug")
    case _ => failure.isInstanceOf[BadFile]
  }

  /** The failure that ends the stage, if there is one. Where most tasks fail, Spark is as quick with the whole region. */
  def obstacle(failures: Map[Int, NativeFailure]): Option[NativeFailure] = {
    val others = failures.filterNot(own => needsReader(own._2))
    val tooMany = 2 * (failed.size + others.size) > stage.tasks.size
    others.collectFirst {
      case (task, failure) if ordered.contains(task) => failed.getOrElse(task, failed.values.head)
      case (_, failure) if tooMany || !canRedo(failure) => failure
    }
  }

  /** Changes the tasks of `rdd`, and returns those that have to run again. */
  def prepare(failures: Map[Int, NativeFailure], rdd: FragmentRDD): Set[Int] = {
    val (odd, others) = failures.partition(own => needsReader(own._2))
    if (odd.nonEmpty) {
      hasReaders = true
      rdd.addReaders(oddReaders())
    }
    failed ++= others
    val again = odd.keySet ++ (if (others.isEmpty) Nil else redo(others.minBy(_._1)._2, rdd))
    native.metrics("retriedTasks").add(again.size)
    again
  }

  private def redo(failure: NativeFailure, rdd: FragmentRDD): Seq[Int] = {
    val forgiving = tables.collect { case (table, scan) if SparksScan.ignoresCorruptFiles(scan) => table }
    val answer = planner.call[RedoOrder](Redo(run, stage.id, failed.keys.toList, failure.getMessage, tables.keys.toList, forgiving.toList))
    answer.left.foreach(_.warning.foreach(warning => Driver.active.foreach(_.warn(warning))))
    val order = answer.getOrElse(throw failure)
    val changed = order.tasks.filterNot(task => ordered.get(task.task).contains(task))
    try Rerun.offline(native)(changed.foreach(task => rdd.redo(task, task.reads.map(read => read.slot -> scanFor(task, read)).toMap)))
    catch { case Survivable(error) if !Failures.isCancellation(rdd.sparkContext, error) => throw failure }
    ordered ++= changed.map(task => task.task -> task)
    changed.map(_.task)
  }

  private def scanFor(task: RedoneTask, read: SlotRanges): SparksScan = scans.getOrElseUpdate(
    read.slot,
    if (task.fragment.isEmpty) SparksScan.beneath(region.original) else SparksScan.giving(tables(read.table), read.columns))
}
