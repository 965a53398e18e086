package org.apache.spark.sql.execution.stoker

import org.apache.hadoop.fs.{EtagSource, FileStatus, FSDataInputStream}

import org.apache.spark.sql.execution.stoker.Reflection._

/** What tells a remote file from an earlier one at its path. HDFS's classes are known by name, since Spark may lack them. */
object FileVersions {
  private val Hdfs = "org.apache.hadoop.hdfs."

  def of(file: FileStatus, open: => FSDataInputStream): FileVersion = file match {
    case tagged: EtagSource => FileVersion(file.getLen, file.getModificationTime, Option(tagged.getEtag))
    case _ if file.className.startsWith(Hdfs) => onHdfs(file, open)
    case _ => FileVersion(file.getLen, file.getModificationTime, None)
  }

  /**
   * HDFS never uses a file's id again. Opening the file shows that this user may still read it, and how long it really
   * is: the status of one that is being written lags behind, and Spark would follow its last line further.
   */
  private def onHdfs(file: FileStatus, stream: FSDataInputStream): FileVersion = {
    val size = if (stream.className.startsWith(Hdfs)) stream.get[Long]("getVisibleLength") else file.getLen
    FileVersion(size, file.getModificationTime, Some(file.get[Long]("getFileId")).filter(_ > 0).map(_.toString))
  }
}
