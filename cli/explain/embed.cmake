# Usage: cmake -DPAGE=page.html -DSTYLE=page.css -DSCRIPTS=a.js;b.js -DOUTPUT=page.cc -P embed.cmake
#
# Joins the page's files into one document, and writes it as the definition of PageTemplate().
cmake_minimum_required(VERSION 3.25)

# The base64 of the text's SHA-256, by which a Content-Security-Policy allows it.
function(policy_hash text result)
  set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 hex "${text}")
  set(encoded "")
  # Each letter is the next 6 of the 256 bits, and the last is filled up with zeros.
  foreach(bit RANGE 0 252 6)
    math(EXPR start "${bit} / 4")
    string(SUBSTRING "${hex}0" ${start} 2 byte)
    math(EXPR index "(0x${byte} >> (2 - ${bit} % 4)) & 63")
    string(SUBSTRING ${alphabet} ${index} 1 letter)
    string(APPEND encoded ${letter})
  endforeach()
  set(${result} "sha256-${encoded}=" PARENT_SCOPE)
endfunction()

file(READ ${PAGE} page)
file(READ ${STYLE} style)
set(script "")
foreach(path IN LISTS SCRIPTS)
  file(READ ${path} text)
  string(APPEND script "${text}\n")
endforeach()

policy_hash("${style}" style_hash)
policy_hash("${script}" script_hash)
foreach(part style_hash script_hash style script)
  string(TOUPPER "@${part}@" slot)
  string(REPLACE "${slot}" "${${part}}" page "${page}")
endforeach()

file(WRITE ${OUTPUT} "#include \"explain/page.h\"

std::string_view tenon::cli::PageTemplate() { return R\"tenon(${page})tenon\"; }
")
