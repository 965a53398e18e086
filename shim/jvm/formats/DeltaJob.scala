package org.apache.spark.sql.execution.stoker

import java.util.Date

import scala.reflect.ClassTag

import org.apache.commons.lang3.reflect.FieldUtils
import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.mapreduce.Job

import org.apache.spark.TaskContext
import org.apache.spark.internal.io.{FileCommitProtocol, SparkHadoopWriterUtils}
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Expression, Literal}
import org.apache.spark.sql.catalyst.util.DateTimeUtils
import org.apache.spark.sql.execution.{ProjectExec, SparkPlan}
import org.apache.spark.sql.execution.datasources._
import org.apache.spark.sql.execution.datasources.parquet.{ParquetFileFormat, ParquetUtils}
import org.apache.spark.sql.execution.stoker.DeltaStatistics.Figure
import org.apache.spark.sql.execution.stoker.Failures.Survivable
import org.apache.spark.sql.execution.stoker.Reflection._
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.DataType

/**
 * The job that Delta's writer is about to run over the rows of `top`, which have to meet the `conditions`.
 *
 * Encoded files are stored by Delta's own write task and commit protocol, in a job before that one. Until all are
 * stored, nothing of Delta's is changed, so that its job can still write the rows.
 */
class DeltaJob private (
    top: SparkPlan,
    hadoopJob: Job,
    description: WriteJobDescription,
    committer: FileCommitProtocol,
    figures: Map[WriteJobStatsTracker, List[Figure]],
    val conditions: Seq[Expression]) {
  import DeltaJob._

  private val fields = description.statsTrackers.flatMap(figures.getOrElse(_, Nil)).flatMap(_.measured).distinct.toList

  def path: String = description.path

  lazy val facts: WriteFacts = {
    val hadoop = description.serializableHadoopConf.value
    val ids = description.allColumns.map(_.exprId)
    val bin = Some(top).filter(_.className == OptimizedWriter).map(_.conf.getConfString(BinSize, "512"))
    WriteFacts(
      format = classOf[ParquetFileFormat].getName,
      bucketed = description.bucketSpec.isDefined,
      schema = Writes.schemaOf(description.dataColumns),
      partitionColumns = description.partitionColumns.map(column => ids.indexOf(column.exprId)),
      maxRecords = Some(description.maxRecordsPerFile),
      codec = Option(hadoop.get("parquet.compression")),
      settings = Writes.settings(hadoop),
      overrides = OfSession.filterNot(key => top.conf.getConfString(key).equalsIgnoreCase(hadoop.get(key))),
      fixedZone = DateTimeUtils.getZoneId(description.timeZoneId).getRules.isFixedOffset,
      version = org.apache.spark.SPARK_VERSION_SHORT,
      deletesInput = false,
      delta = Some(DeltaWriteFacts(
        written = description.dataColumns.map(column => ids.indexOf(column.exprId)),
        measured = fields.map(_.path),
        binBytes = bin.map(JavaUtils.byteStringAsMb(_) << 20))))
  }

  /** For shadow verification. */
  def expected(native: StokerExec): ExpectedFiles = {
    val withNulls = V1WritesUtils.convertEmptyToNull(description.dataColumns, description.partitionColumns)
    val contents = FileRows(native, if (withNulls.isEmpty) description.dataColumns else withNulls)
    ExpectedFiles(description.allColumns.toList, description.partitionColumns.toList, contents, fields.map(field => field.path -> field.dataType))
  }

  def store(encoded: RDD[Array[Byte]]): Seq[WriteTaskResult] = {
    val (headers, copying) = EncodedFiles.job(encoded, description, fields.map(_.dataType), {
      case stock if figures.contains(stock) => new DeltaStatistics.Tracker(stock, figures(stock), fields)
    })
    encoded.sparkContext.runJob(headers, task(copying, committer)).toList
  }

  /** Leaves Delta's job with no rows, and with these results for its commit protocol and its trackers. */
  def finishWith(results: Seq[WriteTaskResult]): Unit = {
    val spark = top.session.sparkContext
    replace(top, "child", StokerRowsExec(top.output, () => spark.emptyRDD[InternalRow]))
    if (results.nonEmpty) {
      val trackers = description.statsTrackers.zipWithIndex.map { case (stock, n) => new Finished(stock, results.map(_.summary.stats(n))) }
      replace(description, "statsTrackers", trackers.toList)
      // A task with no rows writes an empty file, unless it has folders or buckets.
      replace(description, "bucketSpec", Some(WriterBucketSpec(Literal(0), _ => "")))
      committer.commitJob(hadoopJob, results.map(_.commitMsg))
    }
  }
}

object DeltaJob {
  private val OptimizedWriter = DeltaCalls.Package + "perf.DeltaOptimizedWriterExec"
  private val Committer = DeltaCalls.Package + "files.DelayedCommitProtocol"
  private val BinSize = "spark.databricks.delta.optimizeWrite.binSize"
  /** The planner goes by the session's values, and a table's properties may give the job others. */
  private val OfSession = Seq(SQLConf.PARQUET_OUTPUT_TIMESTAMP_TYPE, SQLConf.PARQUET_WRITE_LEGACY_FORMAT, SQLConf.PARQUET_FIELD_ID_WRITE_ENABLED).map(_.key)

  /** The job that is being made for this query, or else the reason to leave it to Delta's writer. */
  def calling(query: SparkPlan): Either[String, DeltaJob] = {
    val variables = DeltaCalls.writersVariables
    def the[T <: AnyRef: ClassTag]: Either[String, T] = variables.collect { case value: T => value } match {
      case only +: others if others.forall(_ eq only) => Right(only)
      case _ => Left("this JVM does not show the job of Delta's writer")
    }
    try for {
      committer <- the[FileCommitProtocol]
      _ <- demand(DeltaTable.isTested, s"a write by Delta ${DeltaTable.release}")
      _ <- demand(committer.className == Committer, s"the commit protocol ${committer.className}")
      top <- the[SparkPlan]
      hadoopJob <- the[Job]
      description <- the[WriteJobDescription]
      writers = description.outputWriterFactory.className
      _ <- demand(writers.startsWith(ParquetUtils.className), s"the file writer $writers")
      checker <- checkerOf(top, query, description).toRight("Delta's writer has an unknown plan")
      conditions <- DeltaConstraints.of(checker, query)
      figures <- figuresOf(description)
    } yield {
      // Fails now, if these can't be changed later.
      for ((owner, name) <- Seq(top -> "child", description -> "statsTrackers", description -> "bucketSpec")) {
        replace(owner, name, owner.field[AnyRef](name))
      }
      new DeltaJob(top, hadoopJob, description, committer, figures, conditions)
    } catch { case Survivable(error) => Left(s"Delta's writer is not the one that Stoker knows (${error.getClass.getSimpleName})") }
  }

  private def demand(holds: Boolean, reason: String): Either[String, Unit] = Either.cond(holds, (), reason)

  private def replace(owner: AnyRef, name: String, value: AnyRef): Unit = FieldUtils.writeField(owner, name, value, true)

  private def checkerOf(top: SparkPlan, query: SparkPlan, description: WriteJobDescription): Option[SparkPlan] = {
    val checker = if (top.className == OptimizedWriter) top.children.head else top
    val source = checker.children.head match {
      case project: ProjectExec => project.child
      case plan => plan
    }
    val fits = query.output.corresponds(description.allColumns) { (own, wanted) =>
      DataType.equalsStructurally(own.dataType, wanted.dataType, ignoreNullability = true)
    }
    Some(checker).filter(_.className == DeltaConstraints.Checker && (source eq query) && fits)
  }

  private def figuresOf(description: WriteJobDescription): Either[String, Map[WriteJobStatsTracker, List[Figure]]] = {
    val others = description.statsTrackers.filter(_.getClass != classOf[BasicWriteJobStatsTracker])
    val figures = others.flatMap(tracker => DeltaStatistics.figuresOf(tracker, description.dataColumns).map(tracker -> _)).toMap
    others.find(!figures.contains(_)).map(tracker => s"statistics that only ${tracker.getClass.getSimpleName} can gather").toLeft(figures)
  }

  private def task(description: WriteJobDescription, committer: FileCommitProtocol): (TaskContext, Iterator[InternalRow]) => WriteTaskResult = {
    val id = SparkHadoopWriterUtils.createJobTrackerID(new Date)
    val types = description.partitionColumns.map(column => column.name -> column.dataType).toMap
    (context, headers) => committer.sibling(DeltaCalls.Writer).getField("MODULE$").get(null).call[WriteTaskResult](
      "executeTask", description, id, context.stageId(), context.partitionId(), context.taskAttemptId().toInt & Int.MaxValue,
      committer, headers, None, types)
  }

  /** Gives a tracker what it has gathered already, in place of what tasks with no rows report. */
  private class Finished(@transient stock: WriteJobStatsTracker, @transient gathered: Seq[WriteTaskStats]) extends WriteJobStatsTracker {
    override def newTaskInstance(): WriteTaskStatsTracker = new BasicWriteTaskStatsTracker(new Configuration(false))
    override def processStats(unused: Seq[WriteTaskStats], time: Long): Unit = stock.processStats(gathered, time)
  }
}
