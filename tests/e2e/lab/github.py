"""As much of GitHub's GraphQL API as `gh` needs to list issues and open pull requests.

It is reached as a proxy, prints its port, and writes the pull requests to `pulls.json`.
"""
import http.server, json

ISSUES = [
    {"number": 12, "title": "commit twelve", "body": "commit more\r\necho 'Closes #1, @someone'", "label": "agent"},
    {"number": 5, "title": "commit five", "body": "", "label": "agent"},
    {"number": 6, "title": "commit unwanted", "body": "", "label": "other"},
]
pulls = []


def page(nodes):
    return {"nodes": nodes, "totalCount": len(nodes), "issueCount": len(nodes), "pageInfo": {"hasNextPage": False}}


def answer(query, variables):
    if "createPullRequest" in query:
        pulls.append({**variables["input"], "url": f"http://github.localhost/o/r/pull/{len(pulls) + 1}"})
        with open("pulls.json", "w") as file:
            json.dump(pulls, file)
        return {"createPullRequest": {"pullRequest": {"id": "1", "url": pulls[-1]["url"]}}}
    if "search(" in query:
        labelled = [issue for issue in ISSUES if f"label:{issue['label']}" in variables["query"]]
        return {"repository": {"hasIssuesEnabled": True}, "search": page(labelled)}
    if "pullRequests(" in query:
        head = variables.get("headBranch") or variables.get("headRefName")
        return {"repository": {"pullRequests": page([pull for pull in pulls if pull["headRefName"] == head])}}
    return {"repository": {"id": "1", "name": "r", "owner": {"login": "o"}, "defaultBranchRef": {"name": "main"}, "viewerPermission": "WRITE"}}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": answer(request["query"], request.get("variables") or {})}).encode())


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
