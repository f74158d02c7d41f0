#!/usr/bin/python3
"""Stands in for gibil: `create` returns before set-up ends, and prints only a name and an address."""
import json, os, pathlib, subprocess, sys, time, urllib.request

home, (verb, *words) = pathlib.Path.home() / ".gibil", sys.argv[1:]


def api(method, path, body=None):
    headers = {"Authorization": "Bearer " + os.environ["GIBIL_TOKEN"], "Content-Type": "application/json"}
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(os.environ["HCLOUD_ENDPOINT"] + path, data, headers, method=method)
    return json.loads(urllib.request.urlopen(request).read() or "{}")


home.mkdir(exist_ok=True)
with open(home / "calls", "a") as calls:
    print(verb, *words, file=calls)

if verb == "create":
    name = words[words.index("--name") + 1]
    key = home / "keys" / name / "id_ed25519"
    key.parent.mkdir(parents=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    api("POST", "/ssh_keys", {"name": name, "public_key": key.with_suffix(".pub").read_text().strip()})
    set_up = "#cloud-config\nruncmd: ['sleep 2; touch /root/.gibil-ready']\n"
    order = {"name": name, "server_type": "cx23", "image": "debian-12", "ssh_keys": [name], "user_data": set_up}
    print(json.dumps({"name": name, "ip": api("POST", "/servers", order)["server"]["public_net"]["ipv4"]["ip"]}))
else:
    for kind in ["servers", "ssh_keys"]:
        for found in api("GET", f"/{kind}?name={words[0]}")[kind]:
            api("DELETE", f"/{kind}/{found['id']}")
    while api("GET", "/servers")["servers"]:
        time.sleep(0.1)
    print("{}")
