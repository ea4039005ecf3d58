//! The `serve` command.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use clap::Args;

use super::{CliSession, flags, output};
use crate::{error::Result, llm::ChatModel, server};

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// Address to listen on. A non-loopback address requires API keys
    #[arg(long, env = "AFRESH_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:7411", value_parser = parse_socket_address)]
    listen: SocketAddr,
    /// Host name that clients may use, in addition to localhost and IP addresses (repeatable). Requires API
    /// keys
    #[arg(long = "allow-host", env = "AFRESH_ALLOW_HOST", value_name = "NAME", value_delimiter = ',')]
    hosts: Vec<String>,
    /// Maximum number of concurrent requests. Additional requests receive status 429
    #[arg(long, value_name = "N", default_value = "256", value_parser = clap::value_parser!(u16).range(1..=480))]
    max_requests: u16,
    /// Timeout for a client to send a request, or to read a chunk of the response
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = flags::parse_duration)]
    client_timeout: Duration,
    /// How long the proxy waits for retrieval and hint generation before forwarding the request without
    /// memory
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = flags::parse_duration)]
    memory_timeout: Duration,
    /// Also serve generated hints over MCP. The MCP host stores them in its transcript, where later turns can
    /// read them
    #[arg(long)]
    mcp_hints: bool,
}

fn parse_socket_address(text: &str) -> Result<SocketAddr, String> {
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:7411".to_owned())
}

pub(crate) fn run_serve(session: &CliSession, arguments: ServeArgs) -> Result<u8> {
    let ServeArgs { listen, hosts, max_requests, client_timeout, memory_timeout, mcp_hints } = arguments;
    let config =
        server::ServerConfig { listen, hosts, max_requests, client_timeout, memory_timeout, mcp_hints };
    let on_listening = |address, needs_keys| {
        session.engine.spawn_model_load();
        let audience = if needs_keys { "clients with an API key" } else { "any program on this machine" };
        output::print_diagnostic(format_args!(
            "listening on http://{address}/ for {audience}, with the store at {}",
            session.engine.get_store()
        ));
    };
    let upstream = ChatModel::new(&session.engine.get_config().model)?;
    server::run_server(session.engine.clone(), upstream, config, on_listening).map(|()| 0)
}
