package org.apache.spark.sql.execution.stoker

import java.io.InterruptedIOException
import java.net.SocketTimeoutException

import scala.util.control.NonFatal

import org.apache.spark.{SparkContext, SparkException, TaskContext, TaskKilledException}

/** Native code could not finish. A `lasting` failure would meet every later task too. */
class NativeFailure(reason: String, val lasting: Boolean = false) extends Exception(reason)

/** A task failed in a way that one of its files may have caused. */
class BadFile(reason: String) extends NativeFailure(reason)

/** A task met a file that only Spark's reader can judge, and had none. */
class ReaderNeeded(reason: String) extends BadFile(reason)

/** One of a stage's `tasks` outgrew a worker that may not spill. Smaller ones might fit. */
class TaskTooLarge(reason: String, val tasks: Int) extends NativeFailure(reason)

/** Carries an error of one of Spark's own operators past the rerun, which would only meet it again. */
class SparksOwn(cause: Throwable) extends Exception(cause)

/** Tells Stoker's failures from Spark's, and both from a cancellation. */
object Failures {

  /** An error after which the JVM can go on. */
  object Survivable {
    def unapply(error: Throwable): Option[Throwable] =
      Some(error).filter(_ => NonFatal(error) || error.isInstanceOf[LinkageError] || error.isInstanceOf[StackOverflowError])
  }

  /** It has the error's frames, but not its message, which may quote data. */
  def bug(error: Throwable): NativeFailure = {
    val failure = new NativeFailure(s"bug: ${error.getClass.getSimpleName} in the bridge")
    failure.setStackTrace(error.getStackTrace)
    failure
  }

  def workerDied: NativeFailure = new NativeFailure("the worker died, or its folder could not be written")

  private def causes(error: Throwable): List[Throwable] = Iterator.iterate(error)(_.getCause).takeWhile(_ != null).take(32).toList

  /** Stoker's own failure, if that is what ended a job. By name, since the class may have been loaded more than once. */
  def within(error: Throwable): Option[NativeFailure] = causes(error).collectFirst {
    case failure: NativeFailure => failure
    case failure if failure.getClass.getName == classOf[NativeFailure].getName => new NativeFailure(failure.getMessage)
  }

  /**
   * The same, or else that the scheduler gave up with no task's error: its executors kept dying, or it could not take
   * back the results of a stage that may come out otherwise.
   */
  def loss(error: Throwable): Option[NativeFailure] = within(error).orElse(causes(error).collectFirst {
    case aborted if isAbortedJob(aborted) && aborted.getCause == null && !aborted.getMessage.contains("spark.driver.maxResultSize") => lost
  })

  def lost: NativeFailure = new NativeFailure("blocks were lost, and could not be made again")

  /** The scheduler begins every cancellation so, whether of a job, a stage, a group, a tag or all. The rest is the user's. */
  private val Cancelled = "(\\[SPARK_JOB_CANCELLED\\] )?Job [0-9]+ cancelled ".r

  def isAbortedJob(error: Throwable): Boolean =
    error.isInstanceOf[SparkException] && String.valueOf(error.getMessage).startsWith("Job aborted due to stage failure")

  /** Whether the driver's work is no longer wanted. What a task threw says nothing about that. */
  def isCancellation(spark: SparkContext, error: Throwable): Boolean =
    spark.isStopped || Thread.currentThread.isInterrupted ||
      causes(error).takeWhile(!isAbortedJob(_)).exists {
        case _: SocketTimeoutException => false
        case _: InterruptedException | _: InterruptedIOException => true
        case failure: SparkException => Cancelled.findPrefixOf(String.valueOf(failure.getMessage)).isDefined
        case _ => false
      }

  /** A task that is killed, or that could not fetch its input, has to end by its exception. The scheduler acts on that. */
  def concernsScheduler(context: TaskContext, error: Throwable): Boolean =
    context.isInterrupted() || context.fetchFailed.isDefined || error.isInstanceOf[TaskKilledException]
}
