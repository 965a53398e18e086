package org.apache.spark.sql.execution.stoker

import java.io.{ByteArrayInputStream, ByteArrayOutputStream, File}
import java.nio.file.{Files, Paths}
import java.nio.file.attribute.PosixFilePermissions

import org.apache.spark.SparkEnv
import org.apache.spark.util.Utils

/** What Stoker may put among Spark's local files. Where Spark encrypts those, there is no place for plain data. */
object LocalDisk {
  private def streams = SparkEnv.get.serializerManager

  private def unlessEncrypted(make: => File): Option[File] = if (streams.encryptionEnabled) None else Some(make)

  def privateFolder(parent: String): Option[File] = unlessEncrypted {
    val privately = PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------"))
    Files.createTempDirectory(Paths.get(parent), "stoker-", privately).toFile
  }

  def plainFile(): Option[File] = unlessEncrypted(SparkEnv.get.blockManager.diskBlockManager.createTempLocalBlock()._2)

  /** By Spark's own streams and key, if it has one. */
  def encrypted(bytes: Array[Byte]): Array[Byte] = if (!streams.encryptionEnabled) bytes else {
    val stored = new ByteArrayOutputStream(bytes.length + 16)
    Utils.tryWithResource(streams.wrapForEncryption(stored))(_.write(bytes))
    stored.toByteArray
  }

  def decrypted(stored: Array[Byte]): Array[Byte] =
    if (!streams.encryptionEnabled) stored
    else Utils.tryWithResource(streams.wrapForEncryption(new ByteArrayInputStream(stored)))(_.readAllBytes())
}
