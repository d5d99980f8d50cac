//! A session whose queries run on a Ballista cluster.

use datafusion::prelude::SessionContext;

use crate::Error;

#[cfg(feature = "cluster")]
pub async fn connect(url: &str) -> Result<SessionContext, Error> {
    use ballista::prelude::{SessionConfigExt, SessionContextExt};
    use datafusion::execution::SessionStateBuilder;
    use datafusion::prelude::SessionConfig;

    let whole = if url.contains("://") { url.to_owned() } else { format!("df://{url}") };
    // Ballista 55's adaptive planner never ends a query whose union has an empty side.
    let config = SessionConfig::new_with_ballista().with_ballista_adaptive_query_planner(false);
    let state = SessionStateBuilder::new().with_config(config).with_default_features().build();
    SessionContext::remote_with_state(&whole, state).await.map_err(|error| {
        Error::Cluster(format!(
            "{url} is not a scheduler's address ({error}); write it as df://HOST:50050"
        ))
    })
}

#[cfg(not(feature = "cluster"))]
pub async fn connect(_: &str) -> Result<SessionContext, Error> {
    Err(Error::Cluster(
        "this wavetap has no cluster client; build it with `--features cluster`".to_owned(),
    ))
}
