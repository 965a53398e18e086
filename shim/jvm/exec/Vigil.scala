package org.apache.spark.sql.execution.stoker

import java.io.Closeable
import java.util.concurrent.TimeoutException

import scala.concurrent.Future
import scala.concurrent.duration.DurationInt
import scala.util.Try

import org.apache.spark.{SimpleFutureAction, SparkContext, SparkEnv, TaskContext}
import org.apache.spark.storage.BroadcastBlockId
import org.apache.spark.util.{ThreadUtils, Utils}

/** Spark cancels only jobs that are running. While the driver waits long for something else, an idle one stands in. */
class Vigil(spark: SparkContext) extends Closeable {
  private var begun = false
  private lazy val token = spark.broadcast(new Array[Byte](1))
  private lazy val job = Vigil.idle(spark, BroadcastBlockId(token.id, "piece0"))

  /** Throws if the job has been cancelled. */
  def check(waitedMillis: Long): Unit = if (waitedMillis >= Vigil.QuietMillis) {
    begun = true
    job.value.flatMap(_.failed.toOption).filter(Failures.isCancellation(spark, _)).foreach(throw _)
  }

  override def close(): Unit = if (begun) Try(token.destroy())
}

object Vigil {
  private val QuietMillis = 2000
  private val StepMillis = 200

  def await[T](spark: SparkContext, work: Future[T]): T = Utils.tryWithResource(new Vigil(spark)) { vigil =>
    Iterator.iterate(0L)(_ + StepMillis).takeWhile(_ => !work.isCompleted).foreach { waited =>
      vigil.check(waited)
      try ThreadUtils.awaitReady(work, StepMillis.millis)
      catch { case _: TimeoutException => () }
    }
    work.value.get.get
  }

  private def idle(spark: SparkContext, token: BroadcastBlockId): SimpleFutureAction[Unit] = {
    val waiting = (_: Iterator[Int]) => while (SparkEnv.get.blockManager.master.contains(token)) {
      TaskContext.get().killTaskIfInterrupted()
      Thread.sleep(100)
    }
    spark.submitJob[Int, Unit, Unit](spark.parallelize(0 until 1, 1), waiting, Seq(0), (_, _) => (), ())
  }

  /** Spark 4 can cancel a group's future jobs, but lets map stages through. Any other job gets its error. */
  def checkGroup(spark: SparkContext): Unit = Option(spark.getLocalProperty(SparkContext.SPARK_JOB_GROUP_ID)).foreach { group =>
    val cancelled = Try {
      val groups = spark.dagScheduler.getClass.getMethod("cancelledJobGroups").invoke(spark.dagScheduler)
      groups.getClass.getMethod("contains", classOf[Object]).invoke(groups, group) == java.lang.Boolean.TRUE
    }
    if (cancelled.getOrElse(false)) spark.parallelize(0 until 1, 1).count()
  }
}
