package org.apache.spark.testing

import java.io.{ByteArrayOutputStream, IOException}
import java.net.URI

import org.apache.hadoop.fs.{FileStatus, FSDataOutputStream, Path, RawLocalFileSystem}
import org.apache.hadoop.fs.permission.FsPermission
import org.apache.hadoop.util.Progressable

import org.apache.spark.{ExecutorAllocationClient, MapOutputTrackerMaster, ShuffleDependency, SparkConf, SparkContext, SparkEnv, TaskContext}
import org.apache.spark.scheduler.{ExecutorDecommissionInfo, MapStatus}
import org.apache.spark.shuffle._
import org.apache.spark.shuffle.sort.SortShuffleManager

/** Treats Stoker's records as the setting `spark.test.shuffle` says, and leaves Spark's own alone. */
class OddShuffleManager(conf: SparkConf) extends SortShuffleManager(conf) {
  private val Key = "spark.test.shuffle"
  @volatile private var abandoned = List.empty[Any]

  private def isStokers(dependency: ShuffleDependency[_, _, _]) = dependency.serializer.getClass.getName.contains("stoker")
  private def dependencyOf(handle: ShuffleHandle) = handle.asInstanceOf[BaseShuffleHandle[_, _, _]].dependency
  private def habit(handle: ShuffleHandle, context: TaskContext) = if (isStokers(dependencyOf(handle))) context.getLocalProperty(Key) else ""

  private def size(handle: ShuffleHandle, record: Product2[Any, Any]): Int = {
    val bytes = new ByteArrayOutputStream
    dependencyOf(handle).serializer.newInstance().serializeStream(bytes).writeKey(record._1).writeValue(record._2).close()
    bytes.size
  }

  override def registerShuffle[K, V, C](id: Int, dependency: ShuffleDependency[K, V, C]): ShuffleHandle =
    if (isStokers(dependency) && SparkContext.getActive.get.getLocalProperty(Key) == "throws on the driver") throw new NoSuchMethodError("secret")
    else super.registerShuffle(id, dependency)

  override def getWriter[K, V](handle: ShuffleHandle, map: Long, context: TaskContext, metrics: ShuffleWriteMetricsReporter): ShuffleWriter[K, V] = {
    val stock = super.getWriter[K, V](handle, map, context, metrics)
    new ShuffleWriter[K, V] {
      override def stop(success: Boolean): Option[MapStatus] = stock.stop(success)
      override def getPartitionLengths(): Array[Long] = stock.getPartitionLengths()
      override def write(records: Iterator[Product2[K, V]]): Unit = {
        lazy val all = records.toList
        stock.write(habit(handle, context) match {
          case "sends large records first" => all.sortBy(size(handle, _) <= (64 << 10)).iterator
          case "drops the first" => all.drop(1).iterator
          case "drops the last two" => all.dropRight(2).iterator
          case "drops a task" if context.partitionId() == 0 => all.take(0).iterator
          case "repeats one" => (all ++ all.take(1)).iterator
          case "rejects records" => throw new IOException("cancel this")
          case "mixes attempts" if context.partitionId() == 0 && context.attemptNumber() == 0 =>
            abandoned = all
            throw new IOException
          case "mixes attempts" if context.partitionId() == 0 => (abandoned.head.asInstanceOf[Product2[K, V]] :: all.tail).iterator
          case _ => records
        })
      }
    }
  }

  override def getReader[K, C](
      handle: ShuffleHandle, firstTask: Int, endTask: Int, first: Int, end: Int, context: TaskContext,
      metrics: ShuffleReadMetricsReporter): ShuffleReader[K, C] = {
    def stock(from: Int, until: Int) = super.getReader[K, C](handle, from, until, first, end, context, metrics)
    def changed(change: Iterator[Product2[K, C]] => Iterator[Product2[K, C]]) = new ShuffleReader[K, C] {
      override def read(): Iterator[Product2[K, C]] = change(stock(firstTask, endTask).read())
    }
    habit(handle, context) match {
      case "reverses" => changed(_.toList.reverse.iterator)
      case "drops one late" if new Exception().getStackTrace.exists(_.getClassName.contains("FileFormatWriter")) => changed(_.drop(1))
      case "drops one at first" if context.attemptNumber() == 0 => changed(_.drop(1))
      case "ignores ranges" => stock(0, Int.MaxValue)
      case "refuses ranges" if endTask != Int.MaxValue => throw new UnsupportedOperationException
      case "throws in a task" => throw new IllegalStateException("secret")
      case _ => stock(firstTask, endTask)
    }
  }
}

object Mishaps {
  def evict(): Unit = (0 until 5000).foreach(number => SparkEnv.get.hadoopJobMetadata.put(s"job $number", "settings"))

  def loseOutput(shuffle: Int): Unit =
    SparkEnv.get.mapOutputTracker.asInstanceOf[MapOutputTrackerMaster].unregisterAllMapAndMergeOutput(shuffle)

  def decommission(spark: SparkContext): Unit = {
    val backend = spark.schedulerBackend.asInstanceOf[ExecutorAllocationClient]
    backend.decommissionExecutor(backend.getExecutorIds().head, ExecutorDecommissionInfo("test"), adjustTargetNumExecutors = false)
  }
}

/**
 * Local files under `flaky:`. The first try at a write's second task fails or halts, as `spark.test.write` says, once it has begun a file.
 * Under `spark.test.full` no task can write.
 */
class FlakyFileSystem extends RawLocalFileSystem {
  override def getUri: URI = URI.create("flaky:///")

  override def create(path: Path, mode: FsPermission, replace: Boolean, buffer: Int, copies: Short, block: Long, progress: Progressable): FSDataOutputStream =
    struck(super.create(path, mode, replace, buffer, copies, block, progress))

  override def create(path: Path, replace: Boolean, buffer: Int, copies: Short, block: Long, progress: Progressable): FSDataOutputStream =
    struck(super.create(path, replace, buffer, copies, block, progress))

  private def struck(file: FSDataOutputStream): FSDataOutputStream = {
    if (Option(TaskContext.get()).exists(_.getLocalProperty("spark.test.full") != null)) throw new IOException
    for (task <- Option(TaskContext.get()) if task.partitionId() == 1 && task.attemptNumber() + task.stageAttemptNumber() == 0) {
      val habit = task.getLocalProperty("spark.test.write")
      if (habit != null) {
        file.writeBytes("PAR1")
        file.close()
        if (habit == "halts") Runtime.getRuntime.halt(1) else throw new IOException
      }
    }
    file
  }
}

/** Local files under `slow:`. The planner gets one file's status a second. */
class SlowFileSystem extends RawLocalFileSystem {
  override def getUri: URI = URI.create("slow:///")

  override def getFileStatus(path: Path): FileStatus = {
    if (TaskContext.get() == null && Thread.currentThread.getName.startsWith("stoker")) {
      SlowFileSystem.turn.lockInterruptibly()
      try Thread.sleep(1000) finally SlowFileSystem.turn.unlock()
    }
    super.getFileStatus(path)
  }
}

object SlowFileSystem {
  private val turn = new java.util.concurrent.locks.ReentrantLock
}
