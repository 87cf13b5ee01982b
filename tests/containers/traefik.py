"""A real Traefik, which reads the chart's Ingress and HTTPRoute from a real Kubernetes API server."""

import ssl
import subprocess
from contextlib import asynccontextmanager

import httpx

from tests.deploy.kubernetes import CRDS, apply, kubectl, running_kubernetes
from tests.deploy.programs import Programs
from tests.deploy.tools import installed
from tests.support.api_client import PREFIX, Api

SPECS = ("traefik ==3.7.1",)
HOST = "localhost"
_TLS_SECRET = "evalstore-tls"
VALUES = {
    "ingress": {"enabled": True, "className": "traefik", "host": HOST, "tls": {"secretName": _TLS_SECRET}},
    "httpRoute": {"enabled": bool(CRDS), "host": HOST, "parentRefs": [{"name": "public"}]},
}


class Traefik:
    def __init__(self, kubeconfig, programs):
        self._kubeconfig, self._programs = kubeconfig, programs
        self._certificate = programs.folder / "tls.crt"
        self._ports = {kind: programs.ports.pick(kind) for kind in ("Ingress", "HTTPRoute")}

    def url(self, kind):
        return f"https://{HOST}:{self._ports[kind]}"

    def client(self, token, kind="Ingress"):
        return _TlsApi(self.url(kind), token, ssl.create_default_context(cafile=self._certificate))

    def route(self, chart):
        apply(self._kubeconfig, *(chart[kind]["api"] for kind in ("Service", *self._ports) if kind in chart))

    def add_endpoint(self, pod):
        """Kubernetes refuses a loopback address as an endpoint, so it is given as a name."""
        labels = {"kubernetes.io/service-name": "evalstore-api"}
        endpoints = {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": pod.name, "labels": labels},
            "addressType": "FQDN",
            "ports": [{"name": "http", "port": pod.port}],
            "endpoints": [{"addresses": ["127.0.0.1"], "conditions": {"ready": True, "serving": True}}],
        }
        apply(self._kubeconfig, endpoints)

    def remove_endpoint(self, pod):
        kubectl(self._kubeconfig, "delete", "endpointslice", "--ignore-not-found", pod.name)

    async def start(self):
        self._add_certificate()
        self._add_classes()
        options = {
            "global.checkNewVersion": "false",
            "global.sendAnonymousUsage": "false",
            "providers.kubernetesIngress": "true",
            "entryPoints.Ingress.asDefault": "true",
            "entryPoints.Ingress.http.tls": "true",
        } | ({"providers.kubernetesGateway": "true"} if CRDS else {})
        for kind, port in self._ports.items():
            options[f"entryPoints.{kind}.address"] = f"127.0.0.1:{port}"
            options[f"entryPoints.{kind}.transport.respondingTimeouts.readTimeout"] = "1h"
        command = [installed(SPECS) / "bin/traefik", *(f"--{name}={value}" for name, value in options.items())]
        await self._programs.start("traefik", command, {"KUBECONFIG": str(self._kubeconfig)})

    def _add_certificate(self):
        key = self._certificate.with_suffix(".key")
        names = ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
        files = ["-keyout", key, "-out", self._certificate]
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey=rsa:2048", "-nodes", *names, *files], check=True, capture_output=True
        )
        kubectl(self._kubeconfig, "create", "secret", "tls", _TLS_SECRET, "--cert", self._certificate, "--key", key)

    def _add_classes(self):
        def manifest(group, kind, name, **spec):
            return {"apiVersion": f"{group}.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}

        apply(
            self._kubeconfig,
            manifest("networking", "IngressClass", "traefik", controller="traefik.io/ingress-controller"),
        )
        if CRDS:
            tls = {"certificateRefs": [{"name": _TLS_SECRET}]}
            listener = {"name": "https", "protocol": "HTTPS", "port": self._ports["HTTPRoute"], "tls": tls}
            apply(
                self._kubeconfig,
                manifest(
                    "gateway.networking", "GatewayClass", "traefik", controllerName="traefik.io/gateway-controller"
                ),
                manifest("gateway.networking", "Gateway", "public", gatewayClassName="traefik", listeners=[listener]),
            )


class _TlsApi(Api):
    def __init__(self, url, token, trust):
        headers = {"Authorization": f"Bearer {token}"}
        httpx.AsyncClient.__init__(
            self, base_url=url + PREFIX, headers=headers, timeout=3600, trust_env=False, verify=trust
        )


@asynccontextmanager
async def running_traefik(folder):
    async with running_kubernetes(folder) as kubeconfig, Programs(folder) as programs:
        traefik = Traefik(kubeconfig, programs)
        await traefik.start()
        yield traefik
