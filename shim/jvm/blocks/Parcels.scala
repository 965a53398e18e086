package org.apache.spark.sql.execution.stoker

import java.io.{ObjectOutputStream, OutputStream}
import java.nio.ByteBuffer

import org.apache.spark.SparkConf
import org.apache.spark.rdd.RDD
import org.apache.spark.serializer.JavaSerializer
import org.apache.spark.util.Utils

/** Broadcasts and results pass through the application's serializer, and Kryo may refuse any class but bytes. */
object Parcels {
  def pack(value: Any): Array[Byte] = Utils.serialize(value)

  /** `Utils.deserialize` can't find the classes of primitive types, which MLlib's models refer to. */
  def unpack[T](parcel: Array[Byte], loader: ClassLoader): T =
    new JavaSerializer(new SparkConf(false)).newInstance().deserialize[AnyRef](ByteBuffer.wrap(parcel), loader).asInstanceOf[T]

  /** Shows each object that a parcel of the value would hold. It looks into those for which `enters` is true. */
  def search(value: Any)(enters: AnyRef => Boolean): Unit = new ObjectOutputStream(OutputStream.nullOutputStream) {
    enableReplaceObject(true)
    override def replaceObject(part: AnyRef): AnyRef = if (enters(part)) part else null
  }.writeObject(value)

  /** One value from each partition. */
  def collect[T, U](rdd: RDD[T])(summary: Iterator[T] => U): Vector[U] =
    rdd.sparkContext.runJob(rdd, (items: Iterator[T]) => pack(summary(items))).toVector.map(unpack[U](_, getClass.getClassLoader))
}
