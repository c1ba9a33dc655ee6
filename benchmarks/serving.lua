-- wrk's script for serving.py. A serial number starts each prompt, so that no two are the same.
local prompts, sent = {}, 0

function init(args)
  for line in io.lines(args[1]) do prompts[#prompts + 1] = line:sub(2) end
  wrk.headers["Content-Type"] = "application/json"
  wrk.headers["Authorization"] = "Bearer " .. args[2]
end

function request()
  sent = sent + 1
  local body = '{"text":"' .. sent .. " " .. prompts[sent % #prompts + 1] .. "}"
  return wrk.format("POST", "/v1/encode", nil, body)
end

function done(summary, latency)
  local e = summary.errors
  local failed = e.connect + e.read + e.write + e.status + e.timeout
  print(summary.requests, failed, summary.duration, latency:percentile(50), latency:percentile(99))
end
