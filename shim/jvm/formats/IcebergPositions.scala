package org.apache.spark.sql.execution.stoker

import java.util.LinkedHashMap

import org.roaringbitmap.{IntConsumer, RoaringBitmap}

/**
 * The deleted positions of the data files that this executor has read last. A delete file takes long to decode, and
 * Iceberg keeps it no longer than the scan. It never changes a file, so the same delete files give the same positions.
 */
object IcebergPositions {
  /** `length` is what the file has now. */
  case class DeleteFile(location: String, length: Long, offset: AnyRef, rows: Long)

  private val MostBytes = (Runtime.getRuntime.maxMemory / 64).min(64L << 20)
  private val BytesPerFile = 1024L
  private val kept = new LinkedHashMap[(String, Set[DeleteFile]), (RoaringBitmap, Long)](16, 0.75f, true)
  private var bytes = 0L

  /** Only positions that fit an integer, as all do in a file that the engine reads. */
  def foreach(file: String, deletes: Set[DeleteFile], load: (Long => Unit) => Unit)(deleted: Long => Unit): Unit = {
    val places = synchronized(Option(kept.get(file -> deletes))).map(_._1).getOrElse {
      val loaded = new RoaringBitmap
      load(place => if (place >= 0 && place.isValidInt) loaded.add(place.toInt))
      loaded.runOptimize()
      loaded.trim()
      keep(file, deletes, loaded)
      loaded
    }
    places.forEach(new IntConsumer { override def accept(place: Int): Unit = deleted(place.toLong) })
  }

  private def keep(file: String, deletes: Set[DeleteFile], places: RoaringBitmap): Unit = synchronized {
    val size = places.getLongSizeInBytes + BytesPerFile * (1 + deletes.size)
    if (size <= MostBytes && kept.putIfAbsent(file -> deletes, places -> size) == null) bytes += size
    val oldest = kept.values.iterator
    while (bytes > MostBytes) {
      bytes -= oldest.next()._2
      oldest.remove()
    }
  }
}
