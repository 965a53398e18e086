package org.apache.spark.sql.execution.stoker

import java.io.IOException

import scala.collection.mutable.ArrayBuffer

import com.fasterxml.jackson.databind.JsonNode

import org.apache.spark.{Partition, ShuffleDependency, SparkContext, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.{DeterministicLevel, RDD}
import org.apache.spark.sql.execution.stoker.Json.Access
import org.apache.spark.util.CollectionAccumulator

/** `reads` and `broadcasts` are by the slots of the fragment's inputs. `files` is opaque here. */
case class FragmentTask(
    index: Int,
    fragment: Int,
    files: String,
    reads: Map[String, Seq[Read]],
    broadcasts: Map[String, Int])
  extends Partition

object FragmentTask {
  def from(json: JsonNode, index: Int): FragmentTask = FragmentTask(
    index,
    json.get("fragment").asInt,
    json.get("files").asText,
    json.get("reads").entries.map { case (slot, reads) => slot -> reads.items.map(Read.from) }.toMap,
    json.get("broadcasts").entries.map { case (slot, stage) => slot -> stage.asInt }.toMap)
}

/** Runs fragments on each executor's worker. Gives blocks, each with its partition. */
class FragmentRDD(
    spark: SparkContext,
    fragments: Seq[String],
    @transient private val tasks: Seq[FragmentTask],
    shuffles: Map[Int, ShuffleDependency[Int, Array[Byte], Array[Byte]]],
    broadcasts: Map[Int, Broadcast[Array[Array[Byte]]]],
    sources: Option[Broadcast[Vector[Source]]],
    outputs: Int,
    inlineBytes: Int,
    repeatable: Boolean,
    statuses: CollectionAccumulator[TaskStatus])
  extends RDD[(Int, Array[Byte])](spark, shuffles.values.toList) {

  override protected def getPartitions: Array[Partition] = tasks.toArray

  override protected def getOutputDeterministicLevel: DeterministicLevel.Value =
    if (repeatable && super.getOutputDeterministicLevel != DeterministicLevel.INDETERMINATE) DeterministicLevel.UNORDERED
    else DeterministicLevel.INDETERMINATE

  override def compute(partition: Partition, context: TaskContext): Iterator[(Int, Array[Byte])] = {
    val task = partition.asInstanceOf[FragmentTask]
    val inline = ArrayBuffer.empty[(Int, Array[Byte])]
    var bytes = 0L
    lazy val call = submit(task, context)

    def step(): Seq[(Int, Array[Byte])] = call.next() match {
      case Right(block) =>
        bytes += block._2.length
        if (bytes <= inlineBytes) inline += block else inline.clear()
        Seq(block)
      case Left(outcome) =>
        statuses.add(TaskStatus(task.index, Right(outcome), Some(inline.toVector).filter(_ => bytes <= inlineBytes)))
        Nil
    }

    var failed = false
    def fail(failure: NativeFailure) = {
      failed = true
      statuses.add(TaskStatus(task.index, Left(failure)))
      (0 until outputs).map(_ -> Array.emptyByteArray)
    }

    Iterator
      .continually {
        try if (failed) Nil else step()
        catch {
          case failure: NativeFailure => fail(failure)
          case failure: StartFailure => fail(new NativeFailure(failure.getMessage, lasting = true))
          case _: IOException => fail(new NativeFailure("the worker died, or its folder could not be written"))
        }
      }
      .takeWhile(_.nonEmpty)
      .flatMap(_.iterator)
  }

  private def submit(task: FragmentTask, context: TaskContext): WorkerCall = {
    val call = new WorkerCall(context)
    val read = task.reads.map { case (slot, reads) =>
      slot -> call.spool(reads.iterator.flatMap(read => read.blocks(shuffles(read.stage).shuffleHandle, context)))
    }
    val shared = task.broadcasts.map { case (slot, stage) => slot -> call.spool(broadcasts(stage).value.iterator) }
    val server = sources.map(tables => new SourceServer(tables.value))
    context.addTaskCompletionListener[Unit](_ => server.foreach(_.close()))
    call.send(Json.obj(
      "sources" -> server.map(_.endpoint),
      "fragment" -> fragments(task.fragment),
      "files" -> task.files,
      "inputs" -> (read ++ shared),
      "broadcasts" -> task.broadcasts.map { case (slot, stage) => slot -> broadcasts(stage).id.toString }))
    call
  }
}
