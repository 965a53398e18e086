package org.apache.spark.sql.execution.stoker

import scala.util.Try

import org.apache.hadoop.fs.Path

import org.apache.spark.sql.catalyst.expressions.{Expression, ExpressionSet}
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.execution.datasources.FileStatusWithMetadata
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.execution.stoker.Reflection._
import org.apache.spark.sql.types.{LongType, StructField, StructType}
import org.apache.spark.util.{SerializableConfiguration, Utils}

/** A scan of a Delta table, with the filters by which its files are chosen. */
class DeltaTable private (pruned: FileSourceScanExec) extends FileTable(pruned) {
  import DeltaTable._

  private val format = scan.relation.fileFormat
  private val index = scan.relation.location
  private val readsVectors = scan.requiredSchema.fieldNames.contains(IsDeleted)

  /** The files that Delta chose while Spark optimised the query. For other filters, it runs a job to choose again. */
  private lazy val prepared: Option[Seq[AnyRef]] = Try {
    val chosen = index.call[AnyRef]("preparedScan")
    val filters = ExpressionSet((scan.partitionFilters ++ scan.dataFilters).filterNot(Tables.needsSubquery))
    Some(chosen.call[Seq[AnyRef]]("files")).filter(_ => Seq("allFilters", "filtersUsedForSkipping").exists(chosen.call[AnyRef](_) == filters))
  }.toOption.flatten

  /** Each scan has an index of its own, so two are compared by their files. */
  override lazy val identity: Any = {
    val listed = prepared.map((index.rootPaths, _, scan.relation.dataSchema, scan.relation.partitionSchema, Tables.constants(scan)))
    (listed.getOrElse(Tables.identityOf(scan)), readsVectors, Try(format.call[AnyRef]("metadata")).toOption)
  }

  override def describe(number: Int): TableFacts = {
    val plain = super.describe(number)
    Try(described(plain)).getOrElse(plain)
  }

  private def described(plain: TableFacts): TableFacts = {
    val mapping = format.call[AnyRef]("columnMappingMode").call[String]("name")
    val declared = format.call[StructType]("referenceSchema").fieldNames.toSet
    val features = format.call[AnyRef]("protocol").call[Iterable[String]]("readerFeatureNames").toList
    val facts = plain.copy(largest = if (isLimited(scan) && prepared.isEmpty) None else largest, delta = Some(DeltaFacts(release, mapping, features, plain.dataColumns.filterNot(declared))))
    if (mapping == "none") facts
    else {
      val physical = format.call[StructType]("prepareSchemaForRead", scan.requiredSchema)
      val defaults = plain.dataColumns.zip(physical).collect { case (name, field) if field.metadata.contains("EXISTS_DEFAULT") => name }
      facts.copy(fieldIds = FieldIds.orNames(physical), defaults = defaults)
    }
  }

  /** Only where the index holds its files in memory. */
  private def largest: Option[FileSize] = Try {
    val files = Try(index.call[AnyRef]("preparedScan").call[Seq[AnyRef]]("files")).getOrElse(index.call[Seq[AnyRef]]("addFiles"))
    val size = files.head.getClass.getMethod("size")
    val file = files.maxBy(size.invoke(_).asInstanceOf[Long])
    FileSize(Tables.located(index.call[Path]("absolutePath", file.call[String]("path"))), file.call[Long]("size"))
  }.toOption

  override def source(shared: NativeTable.Configurations): Source = {
    def vectors = new DeletionVectors(Tables.hadoopOf(scan, shared), format.call[Option[String]]("tablePath").orNull)
    super.source(shared).copy(deletions = if (readsVectors) Try(vectors).toOption else None)
  }

  override protected def deletesOf(file: FileStatusWithMetadata): Option[String] =
    if (readsVectors) DeletionVectors.tokenOf(file.metadata) else None

  /** Parquet's own index of a row stands in for Delta's, which counts only whole files. */
  override protected def fieldsAmong(scans: Seq[NativeTable]): Seq[StructField] =
    scans.collect { case other: DeltaTable if other.identity == identity => other.scan.requiredSchema.fields.toSeq }.flatten :+
      StructField(ParquetFileFormat.ROW_INDEX_TEMPORARY_COLUMN_NAME, LongType)
}

object DeltaTable {
  val Format: String = DeltaCalls.Package + "DeltaParquetFileFormat"
  private val IsDeleted = "__delta_internal_is_row_deleted"

  def of(scan: FileSourceScanExec): Option[DeltaTable] = Some(scan).filter(_.relation.fileFormat.className == Format).map { _ =>
    def testsVector(filter: Expression) = filter.references.exists(_.name == IsDeleted)
    val pruned = scan.copy(dataFilters = scan.dataFilters.filterNot(testsVector))
    new DeltaTable(if (isLimited(scan)) scan else Try(asPrepared(pruned)).getOrElse(pruned))
  }

  /** Whether Delta chose just enough files for a limit. Under any other filter, even its own on vectors, it reads them all. */
  private def isLimited(scan: FileSourceScanExec): Boolean =
    Try(scan.relation.location.call[AnyRef]("preparedScan").call[AnyRef]("dataSkippingType").toString).toOption.exists(Set("limit", "filteredLimit"))

  /** With the very filters by which Delta has chosen its files, if its own differ only by those that Delta had no use for. */
  private def asPrepared(scan: FileSourceScanExec): FileSourceScanExec = {
    val chosen = scan.relation.location.call[AnyRef]("preparedScan")
    val (used, all) = (chosen.call[ExpressionSet]("filtersUsedForSkipping").toList, chosen.call[ExpressionSet]("allFilters").toList)
    val own = Tables.byName((scan.partitionFilters ++ scan.dataFilters).filterNot(Tables.needsSubquery))
    if (!Tables.byName(used).subsetOf(own) || !own.subsetOf(Tables.byName(all))) scan
    else {
      val (ofPartitions, ofData) = used.partition(_.references.forall(column => scan.relation.partitionSchema.fieldNames.contains(column.name)))
      scan.copy(partitionFilters = ofPartitions ++ scan.partitionFilters.filter(Tables.needsSubquery), dataFilters = ofData)
    }
  }

  def release: String = module("io.delta.package").call[String]("VERSION")

  /** Whether Stoker may rely on this release's inner workings. */
  def isTested: Boolean = Seq("3.3.", "4.4.").exists(release.startsWith(_))

  /** One of Delta's Scala objects. */
  def module(name: String): AnyRef = Utils.classForName[AnyRef](name + "$").getField("MODULE$").get(null)
}

/** Loads vectors with Delta's own code. A token is the kind of filter, a space, and the vector's descriptor. */
private class DeletionVectors(hadoop: SerializableConfiguration, table: String) extends Deletions {
  private def delta(name: String) = DeltaTable.module(DeltaCalls.Package + name)

  override def foreach(path: String, token: String)(deleted: Long => Unit): Unit = {
    val descriptor = delta("actions.DeletionVectorDescriptor").call[AnyRef]("deserializeFromBase64", token.dropWhile(_ != ' ').tail)
    val store = delta("storage.dv.DeletionVectorStore").call[AnyRef]("createInstance", hadoop.value)
    val stored = delta("deletionvectors.StoredBitmap").call[AnyRef]("create", descriptor, new Path(table))
    stored.call[AnyRef]("load", store).call[AnyRef]("forEach", deleted)
  }

  override def isInverted(token: String): Boolean = token.takeWhile(_ != ' ') match {
    case "IF_CONTAINED" => false
    case "IF_NOT_CONTAINED" => true
    case _ => throw new UnsupportedOperationException
  }
}

private object DeletionVectors {
  /** From what Delta's index tells its reader about a file. */
  def tokenOf(file: Map[String, Any]): Option[String] = {
    val parts = Seq("row_index_filter_type", "row_index_filter_id_encoded")
    if (parts.exists(file.contains)) Some(parts.map(file).mkString(" ")) else None
  }
}
