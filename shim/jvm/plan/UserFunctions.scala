package org.apache.spark.sql.execution.stoker

import java.util.{ArrayList, Base64, HashMap}

import org.apache.spark.SparkConf
import org.apache.spark.api.python.{PythonFunction, SimplePythonFunction}
import org.apache.spark.sql.SparkSessionExtensions
import org.apache.spark.sql.catalyst.FunctionIdentifier
import org.apache.spark.sql.catalyst.analysis.FunctionRegistry
import org.apache.spark.sql.catalyst.expressions.{Cast, Expression, ExpressionInfo, PythonUDF}
import org.apache.spark.sql.errors.QueryCompilationErrors
import org.apache.spark.sql.execution.python.UserDefinedPythonFunction
import org.apache.spark.sql.types.DataType
import org.apache.spark.util.Utils

/** The user's native functions. To Spark each is a Python UDF, so it also runs where a query stays on Spark. */
class UserFunctions(conf: SparkConf, planner: () => Planner) {
  private lazy val declared: Seq[(DeclaredFunction, PythonFunction)] =
    if (UserFunctions.code(conf).productIterator.forall(_.toString.trim.isEmpty)) Nil
    else {
      val answer = planner().call[DeclaredFunctions](FunctionsRequest(org.apache.spark.SPARK_VERSION))
        .fold(refusal => throw new IllegalArgumentException(s"Stoker: ${refusal.reason}"), identity)
      val python = if (Utils.isLocalMaster(conf)) PythonProcess.located(Worker.python(conf)) else Worker.python(conf)
      answer.functions.map { function =>
        val command = Base64.getDecoder.decode(function.command).toVector
        function -> SimplePythonFunction(command, new HashMap[String, String], new ArrayList[String], python, answer.python, new ArrayList, null)
      }
    }

  def owns(call: PythonUDF): Boolean = declared.exists(_._2 eq call.func)

  def inject(extensions: SparkSessionExtensions): Unit = declared.foreach { case (function, code) =>
    val name = function.name
    if (FunctionRegistry.expressions.contains(name)) throw new IllegalArgumentException(s"Stoker: Spark has a function named $name")
    val takes = function.takes.map(DataType.fromDDL)
    val udf = UserDefinedPythonFunction(name, code, DataType.fromDDL(function.returns), function.kind, true)
    def build(args: Seq[Expression]): Expression =
      if (args.size == takes.size) udf.builder(args.zip(takes).map { case (arg, wanted) => Cast(arg, wanted) })
      else throw QueryCompilationErrors.wrongNumArgsError(name, Seq(takes.size), args.size)
    extensions.injectFunction((FunctionIdentifier(name), new ExpressionInfo(getClass.getName, name), build))
  }
}

object UserFunctions {
  /** From the application's configuration, which no query or session can change. */
  def code(conf: SparkConf): UserCodeLists =
    UserCodeLists(conf.get("spark.stoker.udf.modules", ""), conf.get("spark.stoker.udf.extensions", ""))
}
