package org.apache.spark.sql.execution.stoker

import org.apache.hadoop.fs.Path
import org.apache.hadoop.mapreduce.TaskAttemptContext

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.AttributeReference
import org.apache.spark.sql.connector.write.WriterCommitMessage
import org.apache.spark.sql.execution.datasources._
import org.apache.spark.sql.types.{DataType, IntegerType, StructType}
import org.apache.spark.util.Utils

/**
 * Puts encoded files through Spark's own write task, which names them and commits them.
 *
 * Spark is given one row for each file, with its partition values and its bucket, and a limit of one row a file. Writing
 * the row copies the bytes.
 */
object EncodedFiles {
  private val pending = new ThreadLocal[EncodedFile]

  /** The file whose row this task is writing. */
  def current: EncodedFile = pending.get

  def commit(files: WriteFilesExec, encoded: RDD[Array[Byte]], spec: WriteFilesSpec): RDD[WriterCommitMessage] = {
    val (headers, copying) = job(encoded, spec.description)
    files
      .withNewChildren(Seq(StokerRowsExec(copying.allColumns, () => headers)))
      .executeWrite(WriteFilesSpec(copying, spec.committer, _ => None))
  }

  /**
   * The row of each file, and the job that copies the files. A tracker that `trackers` replaces sees that one row. The
   * others are told of as many as the file holds.
   */
  def job(
      encoded: RDD[Array[Byte]],
      job: WriteJobDescription,
      measured: Seq[DataType] = Nil,
      trackers: PartialFunction[WriteJobStatsTracker, WriteJobStatsTracker] = PartialFunction.empty): (RDD[InternalRow], WriteJobDescription) = {
    val bucket = AttributeReference("bucket", IntegerType, nullable = false)()
    val columns = job.partitionColumns ++ job.bucketSpec.map(_ => bucket)
    val (keys, fields) = (columns.map(_.dataType).toList, measured.toList)
    val headers = encoded.mapPartitions { blocks =>
      TaskContext.get().addTaskCompletionListener[Unit](_ => pending.remove())
      EncodedFile.read(blocks, keys, fields).map { file =>
        pending.set(file)
        file.key
      }
    }
    val copying = new WriteJobDescription(
      job.uuid, job.serializableHadoopConf, new Copier(job.outputWriterFactory, job.dataColumns.toStructType),
      columns, columns.drop(job.partitionColumns.size), job.partitionColumns, job.bucketSpec.map(_.copy(bucketIdExpression = bucket)),
      job.path, job.customPartitionLocations, 1, job.timeZoneId,
      job.statsTrackers.map(stock => trackers.lift(stock).getOrElse(new Counter(stock))).toList)
    (headers, copying)
  }

  private class Copier(stock: OutputWriterFactory, schema: StructType) extends OutputWriterFactory {
    override def getFileExtension(context: TaskAttemptContext): String = stock.getFileExtension(context)

    override def newInstance(name: String, unused: StructType, context: TaskAttemptContext): OutputWriter = new OutputWriter {
      private var begun = false

      override def path(): String = name

      override def write(header: InternalRow): Unit = {
        begun = true
        val file = new Path(name)
        Utils.tryWithResource(file.getFileSystem(context.getConfiguration).create(file, false))(current.copyTo(_))
      }

      /** A write of no rows still leaves a file, for its schema. */
      override def close(): Unit = if (!begun) stock.newInstance(name, schema, context).close()
    }
  }

  /** Counts a file's rows, where Spark would count its one header. */
  private class Counter(stock: WriteJobStatsTracker) extends WriteJobStatsTracker {
    override def processStats(stats: Seq[WriteTaskStats], time: Long): Unit = stock.processStats(stats, time)

    override def newTaskInstance(): WriteTaskStatsTracker = new WriteTaskStatsTracker {
      private val task = stock.newTaskInstance()

      override def newPartition(values: InternalRow): Unit = task.newPartition(values)
      override def newFile(path: String): Unit = task.newFile(path)
      override def closeFile(path: String): Unit = task.closeFile(path)
      override def getFinalStats(time: Long): WriteTaskStats = task.getFinalStats(time)
      override def newRow(path: String, header: InternalRow): Unit = {
        var left = current.rows
        while (left > 0) {
          task.newRow(path, header)
          left -= 1
        }
      }
    }
  }
}
