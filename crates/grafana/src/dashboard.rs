//! The dashboard: stock panels over the tables of `schema.sql`.

use serde_json::{Value, json};

const DATA_SOURCE_TYPE: &str = "grafana-postgresql-datasource";
/// Unless this is 11.1 or later, Grafana reads the XY chart's options as those of its old XY chart.
const PLUGIN_VERSION: &str = "11.6.0";
const SCHEMA_VERSION: u32 = 41;

// Anyone can set a variable in the dashboard's URL, so each is quoted and compared as text. Grafana
// rewrites `"` and `$` even within quotes, so the picker's value for a GPU has neither.
const OF_PROFILE: &str = "profile::text = ${profile:sqlstring}";
const OF_GPU: &str = r#"(profile, gpu) = (SELECT profile, gpu FROM wavetap.gpus
  WHERE profile::text = ${profile:sqlstring} AND translate(gpu, '"$', '__') = ${gpu:sqlstring}
  LIMIT 1)"#;
const OF_KERNEL: &str = "rank::text = ${kernel:sqlstring}";
const OF_KERNEL_OR_ALL: &str = "${kernel:sqlstring} IN ('0', rank::text)";

/// The dashboard's JSON model. It is the same for every profile, and opens on the latest.
pub fn dashboard() -> Value {
    let layout = [
        (findings(), [0, 0, 24, 4]),
        (gpus(), [0, 4, 24, 5]),
        (top_kernels(), [0, 9, 24, 8]),
        (limit(), [0, 17, 24, 4]),
        (speed_of_light(), [0, 21, 9, 16]),
        (roofline(), [9, 21, 15, 16]),
        (metrics(), [0, 37, 14, 12]),
        (ceilings(), [14, 37, 10, 12]),
    ];
    let place = |(id, (mut panel, [x, y, w, h])): (u32, (Value, [u32; 4]))| {
        panel["id"] = id.into();
        panel["gridPos"] = json!({ "x": x, "y": y, "w": w, "h": h });
        panel
    };
    json!({
        "uid": "wavetap",
        "title": "wavetap",
        "tags": ["gpu"],
        "schemaVersion": SCHEMA_VERSION,
        "editable": true,
        "timepicker": { "hidden": true },
        "templating": { "list": pickers() },
        "panels": (1..).zip(layout).map(place).collect::<Value>(),
    })
}

fn pickers() -> Value {
    let picker = |name: &str, label: &str, query: &str| {
        json!({
            "type": "query", "name": name, "label": label, "query": query,
            "datasource": data_source(), "refresh": 1, "multi": false, "includeAll": false,
        })
    };
    let profiles = "SELECT name AS __text, profile::text AS __value
FROM wavetap.profiles ORDER BY loaded_at DESC";
    // GPUs that did work come first, because the dashboard opens on the first.
    let gpus = format!(
        r#"SELECT concat_ws(', ', gpu, name, 'node ' || kfd_node) AS __text,
  translate(gpu, '"$', '__') AS __value
FROM wavetap.gpus WHERE {OF_PROFILE} ORDER BY dispatches = 0, position"#
    );
    let kernels = format!(
        "SELECT __text, rank::text AS __value FROM (
  SELECT 'All kernels' AS __text, 0 AS rank
  UNION ALL SELECT rank || '. ' || left(kernel, 120), rank FROM wavetap.kernels WHERE {OF_GPU}
) choices ORDER BY rank"
    );
    let panels = format!(
        "SELECT panel_title AS __text, panel AS __value FROM wavetap.metrics
WHERE {OF_GPU} AND rank = 0 GROUP BY 1, 2 ORDER BY min(position)"
    );
    json!([
        { "type": "datasource", "name": "database", "label": "Database", "query": DATA_SOURCE_TYPE },
        picker("profile", "Profile", profiles),
        picker("gpu", "GPU", &gpus),
        picker("kernel", "Kernel", &kernels),
        picker("panel", "Metrics", &panels),
    ])
}

fn findings() -> Value {
    let query = format!(
        r#"SELECT severity AS "Severity", message AS "Finding"
FROM wavetap.findings WHERE {OF_PROFILE} ORDER BY position"#
    );
    table("Findings", &query, "None", &[])
}

fn gpus() -> Value {
    let query = format!(
        r#"SELECT gpu AS "GPU", name AS "Model", arch AS "Architecture", kfd_node AS "KFD node",
  hip AS "HIP", cuda AS "CUDA", identity AS "Identity", dispatches AS "Kernels",
  busy_ns AS "Busy", busy_share AS "Share", unfinished AS "Unfinished"
FROM wavetap.gpus WHERE {OF_PROFILE} ORDER BY position"#
    );
    table("GPUs", &query, "-", &[("Busy", "ns"), ("Share", "percentunit")])
}

fn top_kernels() -> Value {
    let query = format!(
        r#"SELECT rank AS "Rank", total_ns AS "Time",
  total_ns / nullif(sum(total_ns) OVER (), 0) AS "Share", dispatches AS "Count",
  replace(limit_kind, '_', ' ') AS "Limit", kernel AS "Kernel"
FROM wavetap.kernels WHERE {OF_GPU} ORDER BY rank"#
    );
    table("Top kernels", &query, "-", &[("Time", "ns"), ("Share", "percentunit")])
}

fn limit() -> Value {
    let query = format!(
        r#"SELECT limit_sentence AS "Limit", kernel AS "Kernel" FROM wavetap.kernels
WHERE {OF_GPU} AND {OF_KERNEL_OR_ALL} AND limit_sentence IS NOT NULL ORDER BY rank LIMIT 1"#
    );
    table("What limits the selected (or longest) kernel", &query, &collect_with("sol"), &[])
}

fn speed_of_light() -> Value {
    let query = format!(
        "SELECT name || CASE WHEN impossible IS NULL THEN '' ELSE ' (impossible)' END AS metric,
  percent_of_peak
FROM wavetap.metrics WHERE {OF_GPU} AND {OF_KERNEL}
  AND panel = 'sol' AND percent_of_peak IS NOT NULL ORDER BY position"
    );
    let mut panel = panel("bargauge", "Speed of light", &query);
    panel["fieldConfig"]["defaults"] = json!({
        "unit": "percent", "min": 0, "max": 100, "decimals": 1,
        "color": { "mode": "continuous-BlYlRd" }, "noValue": collect_with("sol"),
    });
    panel["options"] = json!({
        "reduceOptions": { "values": true, "calcs": [], "limit": 100 },
        "orientation": "horizontal", "displayMode": "basic", "valueMode": "text",
        "namePlacement": "left", "showUnfilled": true, "sizing": "auto",
        "minVizWidth": 8, "minVizHeight": 16, "maxVizHeight": 40,
        "legend": { "showLegend": false, "displayMode": "list", "placement": "bottom", "calcs": [] },
    });
    panel
}

/// The query gives the two ends of each roof, and a point for each kernel and level of memory. It
/// is one query because Grafana splits only the first result into series.
fn roofline() -> Value {
    let query = format!(
        "SELECT label AS series, intensity, gflops, NULL AS kernel
FROM wavetap.roofline_lines JOIN wavetap.ceilings USING (profile, gpu, roof)
WHERE {OF_GPU} AND shown
UNION ALL
SELECT 'Kernels at ' || upper(level), intensity, gflops, kernel
FROM wavetap.roofline_points JOIN wavetap.kernels USING (profile, gpu, rank)
WHERE {OF_GPU} AND {OF_KERNEL_OR_ALL}
ORDER BY 1, 2"
    );
    let label = |text| ("custom.axisLabel", json!(text));
    let mut panel = panel("xychart", "Roofline", &query);
    panel["description"] =
        "A kernel without arithmetic has no point. Integer kernels count operations.".into();
    panel["transformations"] = json!([{
        "id": "partitionByValues",
        "options": { "fields": ["series"], "keepFields": false, "naming": { "asLabels": false } },
    }]);
    panel["fieldConfig"] = json!({
        "defaults": {
            "color": { "mode": "palette-classic" }, "noValue": collect_with("roofline"),
            "custom": {
                "show": "lines", "lineWidth": 2, "pointSize": { "fixed": 8 },
                "scaleDistribution": { "type": "log", "log": 10 },
            },
        },
        "overrides": [
            field_override("byRegexp", "/^Kernels at .*/", ("custom.show", json!("points"))),
            field_override("byName", "intensity", label("FLOP/byte")),
            field_override("byName", "gflops", label("GFLOP/s")),
        ],
    });
    let column = |name| json!({ "matcher": { "id": "byName", "options": name } });
    panel["options"] = json!({
        "mapping": "auto",
        "series": [{ "x": column("intensity"), "y": column("gflops") }],
        "legend": { "showLegend": true, "displayMode": "list", "placement": "right", "calcs": [] },
        "tooltip": { "mode": "single", "sort": "none" },
    });
    panel
}

fn metrics() -> Value {
    let query = format!(
        r#"SELECT id AS "Id", name AS "Metric", value AS "Value", unit AS "Unit", peak AS "Peak",
  coalesce('Impossible: ' || impossible, 'No value: ' || missing, note, '') AS "Note"
FROM wavetap.metrics WHERE {OF_GPU} AND {OF_KERNEL} AND panel = ${{panel:sqlstring}}
ORDER BY position"#
    );
    table("Metrics", &query, "-", &[])
}

fn ceilings() -> Value {
    let query = format!(
        r#"SELECT label AS "Roof", value AS "Value", unit AS "Unit", source AS "Source"
FROM wavetap.ceilings WHERE {OF_GPU} ORDER BY position"#
    );
    table("Ceilings", &query, "-", &[])
}

fn collect_with(set: &str) -> String {
    format!("Nothing to show. `wavetap record --counters {set}` collects the data.")
}

/// `no_value` is shown for an empty cell or table. `units` maps column names to Grafana units.
fn table(title: &str, query: &str, no_value: &str, units: &[(&str, &str)]) -> Value {
    let unit =
        |(column, unit): &(&str, &str)| field_override("byName", column, ("unit", json!(unit)));
    let mut panel = panel("table", title, query);
    panel["options"] = json!({ "showHeader": true, "frameIndex": 0, "cellHeight": "sm" });
    panel["fieldConfig"] = json!({
        "defaults": {
            "noValue": no_value,
            "custom": { "align": "auto", "cellOptions": { "type": "auto" }, "inspect": true },
        },
        "overrides": units.iter().map(unit).collect::<Value>(),
    });
    panel
}

fn field_override(matcher: &str, field: &str, (id, value): (&str, Value)) -> Value {
    json!({
        "matcher": { "id": matcher, "options": field },
        "properties": [{ "id": id, "value": value }],
    })
}

fn panel(kind: &str, title: &str, query: &str) -> Value {
    json!({
        "type": kind, "title": title, "pluginVersion": PLUGIN_VERSION, "datasource": data_source(),
        "fieldConfig": { "defaults": {}, "overrides": [] },
        "targets": [{
            "refId": "A", "datasource": data_source(), "format": "table",
            "editorMode": "code", "rawQuery": true, "rawSql": query,
        }],
    })
}

fn data_source() -> Value {
    json!({ "type": DATA_SOURCE_TYPE, "uid": "${database}" })
}
