package org.apache.spark.sql.execution.stoker

import java.util.function.Supplier

import org.apache.hadoop.fs.BlockLocation

import org.apache.spark.SPARK_VERSION
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{DynamicPruning => Pruning}
import org.apache.spark.sql.execution.datasources.v2.BatchScanExec
import org.apache.spark.sql.execution.stoker.IcebergFields.{id, LastUpdate, RowId}
import org.apache.spark.sql.execution.stoker.IcebergFile.location
import org.apache.spark.sql.execution.stoker.Reflection._
import org.apache.spark.sql.types.{DataType, LongType, StringType}
import org.apache.spark.unsafe.types.UTF8String

/** A scan that Iceberg has planned. Its tasks tell the files, their constants and their deletes. */
class IcebergTable private (private val exec: BatchScanExec) extends NativeTable {
  private val scan: AnyRef = exec.scan
  private val table = scan.get[AnyRef]("table")
  private val paths = new IcebergPaths(scan.field[Supplier[AnyRef]]("fileIO").get)
  /** None if there is nothing to read. */
  private val template = exec.inputPartitions.headOption
  /** The tasks of each of Spark's partitions, before any filter at run time. */
  private val planned = exec.inputPartitions.toVector.map(_.get[AnyRef]("taskGroup").all("tasks"))
  private val columns = template.toVector.flatMap(IcebergReading.columns).zip(exec.output.map(_.dataType))
  private lazy val files = filesIn(planned)
  private lazy val thinned = files.filter(_.deletes.nonEmpty)
  private lazy val reading = new IcebergReading(template.get)

  private def filesIn(groups: Seq[Seq[AnyRef]]): Vector[IcebergFile] = {
    val tasks = groups.flatten.map(task => paths.of(location(task)) -> task).toVector
    val byPath = tasks.groupBy(_._1)
    tasks.map(_._1).distinct.map(path => IcebergFile(path, byPath(path).map(_._2)))
  }

  /** For each partition spec in use, the fields whose values it holds. */
  private lazy val identities: Seq[Set[Int]] = files.groupBy(_.data.get[Int]("specId")).values.toList.map { own =>
    own.head.task.get[AnyRef]("spec").all("fields").filter(_.get[AnyRef]("transform").get[Boolean]("isIdentity")).map(_.get[Int]("sourceId")).toSet
  }

  private def hasLineage = columns.exists { case (field, _) => Set(RowId, LastUpdate)(id(field)) }

  /** The id and the type of each. */
  private lazy val constants: Seq[(Int, DataType)] = {
    def isConstant(number: Int) = Set(IcebergFields.File, IcebergFields.Spec, IcebergFields.Partition)(number) || identities.forall(_(number))
    columns.collect { case (field, dataType) if isConstant(id(field)) => id(field) -> dataType } ++
      (if (hasLineage) Seq(RowId -> LongType, LastUpdate -> LongType) else Nil)
  }

  private def objection: Option[String] = {
    def when(isSo: Boolean, reason: String) = if (isSo) Some(reason) else None
    def format = files.map(_.data.get[AnyRef]("format").toString).find(_ != "PARQUET")
    def isFiltered(task: AnyRef) = task.get[AnyRef]("residual").get[AnyRef]("op").toString != "TRUE"
    def lacksLineage(file: IcebergFile) = Seq("firstRowId", "dataSequenceNumber").exists(file.data.get[AnyRef](_) == null)
    def nested = columns.flatMap(column => IcebergFields.beneath(column._1)).map(id)
    def keys = files.flatMap(_.deletes).distinct.filter(IcebergFile.isByEquality).flatMap(_.all("equalityFieldIds")).map(Int.unbox).toSet
    def everNested = table.get[java.util.Map[AnyRef, AnyRef]]("schemas").values.toArray.toList.flatMap(_.all("columns")).flatMap(IcebergFields.beneath).map(id)
    when(planned.exists(_.exists(task => !task.get[Boolean]("isFileScanTask") || task.get[Boolean]("isDataTask"))), "Iceberg's metadata")
      .orElse(format.map(name => s"Iceberg files in the format $name"))
      .orElse(when(files.exists(_.data.get[AnyRef]("keyMetadata") != null), "encrypted Iceberg files"))
      .orElse(when(!files.forall(_.isWhole), "an Iceberg scan that does not read each of its files once"))
      .orElse(when(scan.get[AnyRef]("groupingKeyType").all("fields").nonEmpty, "an Iceberg scan that keeps its partitions for a join"))
      .orElse(when(!exec.runtimeFilters.forall(_.isInstanceOf[Pruning]), "an Iceberg scan with an unknown filter"))
      // Only above a query's scan does Spark filter the rows again.
      .orElse(when(isRewrite && files.exists(file => isFiltered(file.task)), "a rewrite that skips row groups"))
      .orElse(columns.flatMap(column => IcebergFields.objection(column._1)).headOption)
      .orElse(when(nested.exists(number => identities.exists(_(number))), "a nested field that is an Iceberg partition"))
      // Iceberg's reader finds such a key only in a struct that the query itself reads.
      .orElse(when(Some(keys).filter(_.nonEmpty).exists(own => everNested.exists(own)), "Iceberg's deletes by a nested field"))
      .orElse(when(hasLineage && files.exists(lacksLineage), "the lineage of rows that have none yet"))
  }

  private def isRewrite = IcebergTable.Rewrites(scan.className)

  /** A filter at run time changes its own scan, so scans that may have one share nothing. */
  override lazy val identity: Any = {
    val filters = if (exec.runtimeFilters.isEmpty && !isRewrite) None else Some(System.identityHashCode(scan) -> exec.runtimeFilters)
    (table.get[String]("name"), files.map(_.identity).toSet, constants, filters)
  }

  override def isRemote: Boolean = files.exists(file => IcebergPaths.isServed(file.path))

  override def describe(number: Int): TableFacts = {
    val mapping = IcebergFields.mapping(table)
    val fields = columns.map { case (field, dataType) =>
      val own = IcebergFields.facts(field, dataType, mapping)
      // A file that lacks the column may have its value in the partition.
      if (identities.exists(_(id(field)))) own.copy(default = null, required = true) else own
    }
    TableFacts(
      number = number,
      format = scan.className,
      label = table.get[String]("name").split("[./]").lastOption,
      bytes = files.map(_.size).sum,
      largest = if (files.isEmpty) None else Some(files.maxBy(_.size)).map(file => FileSize(file.path, file.size, None)),
      dataColumns = exec.output.map(_.name),
      fieldIds = fields,
      allDataColumns = exec.output.map(column => DataColumn(column.name, column.dataType.typeName)),
      partitionColumns = Nil,
      constants = Nil,
      defaults = Nil,
      metadataKeys = Nil,
      options = Map.empty,
      overrides = Nil,
      bucketed = false,
      parquetSettings = Map.empty,
      text = None,
      delta = None,
      iceberg = Some(IcebergFacts(constants.map(_._1), thinned.nonEmpty, files.map(_.data.get[Long]("recordCount")).sum)))
  }

  override def source(shared: NativeTable.Configurations): Source = {
    val deletions = if (thinned.isEmpty) None else Some(new IcebergDeletions(reading, thinned.map(_.task)))
    Source(None, None, deletions, if (isRemote) Some(reading) else None)
  }

  /** A copy-on-write command replaces the files that its scan has left after any filter, so exactly those are listed. */
  override def listing(region: Region, numbered: Boolean, named: Boolean): Listing = {
    val mayBeFewer = DynamicPruning.applied(exec, region.original) || isRewrite
    val groups = if (mayBeFewer) scan.all("taskGroups").map(_.all("tasks")) else planned
    val types = constants.map(_._2) ++ (if (named) Seq(StringType) else Nil)
    val tokens = thinned.map(_.path).zipWithIndex.toMap
    val partitions = (if (mayBeFewer) filesIn(groups) else files).map { file =>
      val name = if (named) Seq(UTF8String.fromString(location(file.task))) else Nil
      val token = if (file.deletes.isEmpty) None else Some(tokens(file.path).toString)
      ListedPartition(Values.ofRow(InternalRow.fromSeq(constantsOf(file.task) ++ name), types), Seq(FileSize(file.path, file.size, token)))
    }
    Listing(partitions, if (numbered) pieces(groups) else Nil)
  }

  override lazy val blocks: Locality.Blocks = {
    val placed = for ((partition, tasks) <- exec.inputPartitions.zip(planned) if partition.preferredLocations.nonEmpty; task <- tasks)
      yield paths.of(location(task)) -> new BlockLocation(null, partition.preferredLocations, task.get[Long]("start"), task.get[Long]("length"))
    placed.groupBy(_._1).map { case (path, own) => path -> own.map(_._2) }
  }

  private def pieces(groups: Seq[Seq[AnyRef]]): Seq[Piece] = for ((tasks, partition) <- groups.zipWithIndex; task <- tasks) yield {
    val start = task.get[Long]("start")
    Piece(paths.of(location(task)), if (start <= IcebergFile.MagicBytes) 0 else start, partition)
  }

  /** Of a task's file, as Iceberg's reader has them. */
  private lazy val constantsOf: AnyRef => Seq[Any] = {
    val partitionType = constants.find(_._1 == IcebergFields.Partition).map(_ => callStatic[AnyRef](scan.ofIceberg("Partitioning"), "partitionType", table))
    val method = scan.ofIceberg("util.PartitionUtil").getMethods.find(own => own.getName == "constantsMap" && own.getParameterCount == 3).get
    val converter = IcebergFields.converter(scan)
    (task: AnyRef) => {
      lazy val all = method.invoke(null, task, partitionType.orNull, converter).asInstanceOf[java.util.Map[Int, AnyRef]]
      constants.map(constant => all.get(constant._1))
    }
  }

  override def reader(scans: Seq[NativeTable], wanted: Seq[WantedColumn]): SparkReader = {
    val position: (AnyRef, DataType) = IcebergReading.metadataColumn(scan, "ROW_POSITION") -> LongType
    val known = (position +: scans.collect { case other: IcebergTable if other.identity == identity => other.columns }.flatten).distinct
    val chosen = wanted.toVector.map { column =>
      known.filter { case (field, dataType) => Readers.isWanted(field.get[String]("name"), dataType, column) }
    }
    if (chosen.exists(_.size != 1) || chosen.distinct != chosen) throw new NativeFailure("an odd file has columns that no one scan of Iceberg's reads")
    val rdd = new IcebergRangeRDD(exec.session.sparkContext, reading, files.map(file => file.path -> file.task).toMap, chosen.map(_.head._1))
    SparkReader(rdd, columnar = false, chosen.map(_.head._2).toList)
  }
}

object IcebergTable {
  private val Package = Reflection.Iceberg + "spark.source."
  private val Queries = Set("SparkBatchQueryScan", "SparkIncrementalAppendScan").map(Package + _)
  private val Rewrites = Set("SparkCopyOnWriteScan", "SparkStagedScan").map(Package + _)

  def isScan(exec: BatchScanExec): Boolean = exec.scan.className.startsWith(Package)

  /** Why to leave everything to the library that this object is from. */
  def unknownRelease(owner: AnyRef): Option[String] = {
    val release = callStatic[String](owner.ofIceberg("IcebergBuild"), "version")
    Some("this release of Iceberg or of Spark").filter(_ => !release.startsWith("1.12.") || !Seq("3.5.", "4.1.").exists(SPARK_VERSION.startsWith(_)))
  }

  /** Or else the reason why Iceberg's reader takes the scan. */
  def of(exec: BatchScanExec): Either[String, IcebergTable] = unknownRelease(exec.scan).map(Left(_)).getOrElse {
    if (!(Queries ++ Rewrites)(exec.scan.className)) Left(s"Iceberg's ${exec.scan.getClass.getSimpleName}")
    else {
      val table = new IcebergTable(exec)
      table.objection.toLeft(table)
    }
  }
}
