"""HDFS with Kerberos: a driver signs in with a ticket, and an executor with the delegation token that YARN hands it."""

import shutil
import subprocess
import sys

import pytest

from hadoop_cluster import cluster_in
from helpers import run_program
from live_airflow import free_port, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.skipif(not shutil.which("kadmin.local"), reason="needs MIT Kerberos")]

REALM = "EXAMPLE.TEST"
KERBEROS = """[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
[realms]
{realm} = {{
  kdc = 127.0.0.1:{port}
  kdc_listen = 127.0.0.1:{port}
  kdc_tcp_listen = 127.0.0.1:{port}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
}}
"""
CLIENT = """import sys
from groupcheck import console
from groupcheck.store import storage
with console.command():
    storage.replace(sys.argv[1], b"text")
    print(storage.read(sys.argv[1]).decode())
"""


def test_a_ticket_and_a_delegation_token_both_sign_in(tmp_path):
    settings, keytab = tmp_path / "krb5.conf", tmp_path / "keytab"
    settings.write_text(KERBEROS.format(realm=REALM, port=free_port(), folder=tmp_path))
    kerberos = {"KRB5_CONFIG": str(settings), "KRB5_KDC_PROFILE": str(settings), "KRB5CCNAME": f"{tmp_path}/ticket"}

    def call(*words):
        done = run_program(*words, env=kerberos, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr

    call("kdb5_util", "create", "-s", "-P", "generated")
    for name in ("root/localhost", "root"):
        call("kadmin.local", "addprinc", "-randkey", name)
        call("kadmin.local", "ktadd", "-k", keytab, name)
    with cluster_in(tmp_path) as cluster:
        cluster.spawn("kdc", [shutil.which("krb5kdc"), "-n"], kerberos)
        cluster.daemon_environment |= kerberos | {"JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={settings}"}
        cluster.core["hadoop.security.authentication"] = "kerberos"
        secure = {"dfs.block.access.token.enable": "true", "dfs.data.transfer.protection": "privacy"}
        secure["ignore.secure.ports.for.testing"] = "true"
        for daemon in ("namenode", "datanode"):
            secure[f"dfs.{daemon}.kerberos.principal"] = f"root/localhost@{REALM}"
            secure[f"dfs.{daemon}.keytab.file"] = keytab
        wait_for(lambda: run_program("kinit", "-k", "-t", keytab, "root", env=kerberos).returncode == 0, 20)
        cluster.start_hdfs(["dn1"], secure)
        cluster.run("org.apache.hadoop.hdfs.tools.DelegationTokenFetcher", "--renewer", "root", f"{tmp_path}/token")

        def client(**more):
            own = cluster.environment | kerberos | more
            return run_program(sys.executable, "-c", CLIENT, f"{cluster.hdfs}/file", env=own)

        assert (done := client()).stdout == "text\n", done.stderr
        call("kdestroy")
        assert (done := client()).returncode == 1 and "kinit" in done.stderr, done.stderr
        assert (done := client(HADOOP_TOKEN_FILE_LOCATION=f"{tmp_path}/token")).stdout == "text\n", done.stderr
