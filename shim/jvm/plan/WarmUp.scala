package org.apache.spark.sql.execution.stoker

import java.util.concurrent.atomic.AtomicBoolean

import org.slf4j.LoggerFactory

import org.apache.spark.sql.ExperimentalMethods
import org.apache.spark.sql.catalyst.QueryPlanningTracker
import org.apache.spark.sql.catalyst.analysis.{Analyzer, FunctionRegistry, UnresolvedRelation}
import org.apache.spark.sql.catalyst.catalog.{InMemoryCatalog, SessionCatalog}
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.{SparkOptimizer, SparkPlanner, SparkSqlParser}
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, InMemoryFileIndex, LogicalRelation}
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.StructType

/**
 * Plans a made-up query in the background, so that the first real one finds its classes loaded. It has a catalog and
 * rules of its own, so the session's extensions and listeners never see it. It reads no file, and runs no job.
 */
object WarmUp {
  private val arrow, planning = new AtomicBoolean
  private val Columns = "id bigint, owner int, name string, price decimal(12, 2), weight double, day date"
  private val Query =
    """SELECT a.name, year(b.day) AS since, count(*) AS items, count(DISTINCT a.owner), avg(a.weight), max(b.day),
      |  sum(CASE WHEN a.name LIKE 'a%' OR a.owner IN (1, 2) THEN a.price * (2 - b.price) ELSE 0 END) / 7.5 AS total
      |FROM t a, t b LEFT JOIN (SELECT owner, min(price) AS least FROM t GROUP BY owner) c ON b.owner = c.owner
      |WHERE a.id = b.id AND a.day BETWEEN date '2020-01-01' AND date '2020-01-01' + interval '1' month
      |  AND substring(b.name, 1, 2) <> 'b' AND coalesce(c.least, 0) < (SELECT avg(price) FROM t WHERE owner = a.owner)
      |  AND NOT EXISTS (SELECT * FROM t WHERE id = a.owner) AND b.id IN (SELECT cast(weight AS bigint) FROM t)
      |GROUP BY a.name, since HAVING sum(a.weight) > (SELECT max(weight) FROM t) ORDER BY total DESC, since LIMIT 5""".stripMargin

  /** Spark asks for this as a session makes its first frame, and calls it once that is analysed. Until then nothing is paid. */
  def rule(sparks: => SparkPlanner): LogicalPlan => Unit = {
    once(arrow)(_ => () => ArrowRows.fault)
    _ => once(planning) { driver =>
      val planner = new SparkPlanner(sparks.session, new ExperimentalMethods)
      () => plan(planner, driver)
    }
  }

  /** A real query will meet the same fault, if there is one, and report it. */
  private def once(begun: AtomicBoolean)(prepare: Driver => Runnable): Unit =
    if (!begun.get && StokerStrategy.isEnabled(SQLConf.get)) Driver.active.filter(_.givenUp.isEmpty && !begun.getAndSet(true)).foreach { driver =>
      val thread = new Thread(prepare(driver), "stoker warm-up")
      thread.setUncaughtExceptionHandler((_, error) => LoggerFactory.getLogger("stoker").debug("The warm-up ended early", error))
      thread.setDaemon(true)
      thread.start()
    }

  private def plan(planner: SparkPlanner, driver: Driver): Unit = {
    val conf = new SQLConf
    conf.setConfString("spark.stoker.minInputBytes", "0")
    SQLConf.withExistingConf(conf) {
      val noFiles = new InMemoryFileIndex(planner.session, Nil, Map.empty, None)
      val table = HadoopFsRelation(noFiles, new StructType, StructType.fromDDL(Columns), None, new ParquetFileFormat, Map.empty)(planner.session)
      val catalog = new SessionCatalog(new InMemoryCatalog, FunctionRegistry.builtin)
      val analyzer = new Analyzer(catalog)
      val parsed = new SparkSqlParser().parsePlan(Query).transformUpWithSubqueries { case _: UnresolvedRelation => LogicalRelation(table) }
      val analysed = analyzer.executeAndCheck(parsed, new QueryPlanningTracker)
      val optimised = new SparkOptimizer(analyzer.catalogManager, catalog, planner.experimentalMethods).execute(analysed)
      val strategy = new StokerStrategy(() => planner)
      strategy.consult(strategy.planStock(optimised), caching = false, driver).treeString
    }
  }
}
