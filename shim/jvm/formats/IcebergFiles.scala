package org.apache.spark.sql.execution.stoker

import java.io.{ByteArrayInputStream, ByteArrayOutputStream, OutputStream}
import java.nio.{ByteBuffer, ByteOrder}
import java.util.{Arrays, List => JList, Map => JMap}

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.connector.write.{DataWriter, DeltaWriter}
import org.apache.spark.sql.execution.stoker.Reflection._
import org.apache.spark.sql.types._
import org.apache.spark.util.Utils

/** Adds encoded files to those that one of Iceberg's task writers has finished. Its code names and describes them. */
class IcebergFiles(specId: Int, keys: Seq[DataType], measured: Seq[IcebergLeaf], deletes: Option[IcebergDeletes]) extends TableSink {

  /** Each is a block of deletes or a file. */
  def parts(blocks: Iterator[Array[Byte]]): Iterator[Either[Array[Byte], EncodedFile]] = {
    val rest = blocks.buffered
    val files = EncodedFile.read(rest, keys, measured.map(_.dataType))
    Iterator.continually(files.hasNext).takeWhile(identity).map { _ =>
      if (IcebergDeletes.isMark(rest.head)) {
        rest.next()
        Left(rest.next())
      } else Right(files.next())
    }
  }

  override def store(blocks: Iterator[Array[Byte]], writer: DataWriter[InternalRow]): Unit = {
    val deleted = deletes.map(own => new own.Collected)
    lazy val target = {
      val inner = writer.field[AnyRef]("delegate")
      new Target(if (deletes.isEmpty) inner else inner.field[AnyRef]("insertWriter"))
    }
    parts(blocks).foreach(_.fold(block => deleted.get.add(block), file => target.add(file)))
    deleted.foreach(_.handTo(writer.asInstanceOf[DeltaWriter[InternalRow]]))
  }

  private class Target(writer: AnyRef) {
    private val factory = writer.field[AnyRef]("writerFactory")
    private val names = writer.field[AnyRef]("fileFactory")
    private val table = factory.field[AnyRef]("table")
    private val schema = factory.field[AnyRef]("dataSchema")
    private val spec = table.call[JMap[Integer, AnyRef]]("specs").get(specId)
    private val modes = callStatic[AnyRef](named("MetricsConfig"), "forTable", table)
    private val measure = named("parquet.ParquetMetrics").getDeclaredMethods.find(_.getName == "metrics").get
    measure.setAccessible(true)
    /** Iceberg's jar has its own copy of Parquet's library. */
    private val parquet = measure.getParameterTypes()(1).getName.stripSuffix("schema.MessageType")
    private val footers = construct[AnyRef](writer.sibling(parquet + "format.converter.ParquetMetadataConverter"))

    private def named(name: String): Class[_] = writer.ofIceberg(name)

    private def partitionOf(key: InternalRow): AnyRef = {
      val types = StructType(keys.map(StructField("key", _)))
      construct[AnyRef](named("spark.source.InternalRowWrapper"), types, spec.call[AnyRef]("partitionType")).call[AnyRef]("wrap", key)
    }

    def add(file: EncodedFile): Unit = {
      val partition = Some(file.key).filter(_ => keys.nonEmpty).map(partitionOf)
      val name = partition.fold(names.call[AnyRef]("newOutputFile"))(names.call[AnyRef]("newOutputFile", spec, _))
      val stored = name.call[AnyRef]("encryptingOutputFile")
      val path = stored.call[String]("location")
      Utils.tryWithSafeFinallyAndFailureCallbacks {
        val footer = Utils.tryWithResource(stored.call[OutputStream]("createOrOverwrite"))(copy(file, _))
        val builder = callStatic[AnyRef](named("DataFiles"), "builder", spec)
        val settings = Seq(
          "withPath" -> Some(path),
          "withFormat" -> Some("parquet"),
          "withPartition" -> partition,
          "withFileSizeInBytes" -> Some(file.bytes),
          "withMetrics" -> Some(metrics(file, footer)),
          "withSplitOffsets" -> Some(callStatic[AnyRef](named("parquet.ParquetUtil"), "getSplitOffsets", footer)),
          "withSortOrder" -> Option(factory.field[AnyRef]("dataSortOrder")))
        for ((method, value) <- settings; own <- value) builder.call[AnyRef](method, own)
        writer.field[JList[AnyRef]]("dataFiles").add(builder.call[AnyRef]("build"))
      }(catchBlock = writer.field[AnyRef]("io").call[AnyRef]("deleteFile", path))
    }

    /** Gives the file's footer. */
    private def copy(file: EncodedFile, out: OutputStream): AnyRef = {
      val tail = new IcebergFiles.Tail(out, file.leafBytes.sum)
      file.copyTo(tail)
      footers.call[AnyRef]("fromParquetMetadata", callStatic[AnyRef](writer.sibling(parquet + "format.Util"), "readFileMetaData", tail.footer))
    }

    private def metrics(file: EncodedFile, footer: AnyRef): AnyRef = {
      val fields = measured.zip(file.statistics).map { case (leaf, own) =>
        val nans = if (leaf.dataType == FloatType || leaf.dataType == DoubleType) own.nans else -1L
        val Seq(least, greatest) = Seq(own.least, own.greatest).map(IcebergPartitions.asIcebergs)
        construct[AnyRef](named("FieldMetrics"), leaf.id, own.values, own.nulls, nans, least, greatest, schema.call[AnyRef]("findType", leaf.id))
      }
      val stored = footer.call[AnyRef]("getFileMetaData").call[AnyRef]("getSchema")
      measure.invoke(null, schema, stored, modes, footer, Arrays.stream(fields.toArray[AnyRef]))
    }
  }
}

object IcebergFiles {

  /** Passes a Parquet file on, and keeps what comes after its first `skipped` bytes. */
  private class Tail(out: OutputStream, private var skipped: Long) extends OutputStream {
    private val kept = new ByteArrayOutputStream

    override def write(byte: Int): Unit = write(Array(byte.toByte))

    override def write(bytes: Array[Byte], start: Int, length: Int): Unit = {
      out.write(bytes, start, length)
      val dropped = skipped.min(length).toInt
      skipped -= dropped
      kept.write(bytes, start + dropped, length - dropped)
    }

    def footer: ByteArrayInputStream = {
      val bytes = kept.toByteArray
      val length = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).getInt(bytes.length - 8)
      new ByteArrayInputStream(bytes, bytes.length - 8 - length, length)
    }
  }
}
